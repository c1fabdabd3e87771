"""The live learner: the budget on a backlog, how soon an update arrives, and a flood of verdicts."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.markdown import header, row
from benchmarks.speed.banks import Bank, Banks, Shape
from benchmarks.speed.group import deployment, label, start_worker
from benchmarks.speed.responsiveness import PARTITIONS, latencies_ms
from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.ccr.records import encode
from ccrwatch.ingest.simulator import Part
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.writer import send_alike
from tests.kafka.deployment import Deployment, wait_for

SHAPE, BUDGET, FLOOD = Shape(features=40), 100, 100_000
# Times the history's traffic, partitions, days, and times its share of cases.
BACKLOGS = [
    *[(0.1, partitions, 30, 1) for partitions in (1, 12, 48)],
    (0.3, 12, 30, 3),
    (1, 48, 8, 1),
    (3, 12, 6, 1),
    *[(10, partitions, 5, 1) for partitions in (1, 12, 48)],
    (10, 48, 5, 3),
]


def fill_unevenly(group: Deployment, bank: Bank, batch: Batch, partitions: int) -> None:
    """The first partition gets as much as all the others, and the last none."""
    shares = np.r_[partitions - 2, np.ones(partitions - 2), 0] if partitions > 2 else np.ones(partitions)
    homes = np.random.default_rng(0).choice(partitions, len(batch), p=shares / shares.sum())
    producer = new_producer(group.settings)
    for partition in np.unique(homes).tolist():
        own = batch[homes == partition]
        rows = encode(own, bank.live.layout)
        values = rows.view(f"V{rows.shape[1]}")[:, 0].tolist()
        send_alike(producer, group.topics.transactions, own.ids.tolist(), values, partition)
    assert producer.flush(60) == 0


def backlog_row(
    bootstrap: str, bank: Bank, factor: float, partitions: int, days: int, cases: int
) -> list[str]:
    records = int(factor * days * bank.live.records / bank.live.days)
    own = {"records": records, "days": days, "seed": bank.live.seed + 6, "case_rate": cases * SHAPE.case_rate}
    live = Part.join(replace(bank.live, **own).parts())
    truth = {verdict.id for _, verdict in live.truth}
    with deployment(bootstrap, bank, partitions) as group:
        fill_unevenly(group, bank, live.batch, partitions)
        group.ccrwatch("promote", bank.folder / "model")
        label(group, [verdict for _, verdict in live.labels], bank.live.layout)
        started, worker = time.monotonic(), start_worker(group, "--emit", "alerts")
        wait_for(lambda: worker.metric("ccrwatch_records_total") == records, "the backlog", timeout_s=900)
        seconds, scores, alerts = (
            time.monotonic() - started,
            worker.metric("ccrwatch_score_sum"),
            group.events(),
        )
        flags = ["--model", bank.folder / "model", "--scores", bank.folder / "scores.csv"]
        group.ccrwatch("backtest", "--topic", group.topics.transactions, *flags)
    table = pl.read_csv(bank.folder / "scores.csv", schema_overrides={"id": pl.String, "score": pl.Float64})
    replayed = table.filter(alert=1)["id"].to_list()
    ranges = []
    for ids in ([each["id"] for each in alerts], replayed):
        days_ms = live.batch.times_ms[np.isin(live.batch.ids, np.array(ids, "S"))]
        a_day = np.unique(days_ms // DAY_MS, return_counts=True)[1][2:]
        ranges.append(f"{a_day.mean():.0f} ({a_day.min()} to {a_day.max()})")
    caught = sum(each["id"] in truth for each in alerts) / len(truth.intersection(replayed))
    calibration = f"{scores / len(truth):.2f}, {table['score'].sum() / len(truth):.2f}"
    return [*ranges, f"{caught:.2f}", calibration, f"{seconds:.0f}"]


def update_s(group: Deployment, bank: Bank, verdict: Verdict) -> float:
    """From a verdict's publication until every partition has taken a new update."""

    def offsets() -> list[float]:
        return [sample.value for sample in group.workers[0].samples("ccrwatch_update_offset")]

    before, started = max(offsets()), time.monotonic()
    label(group, [verdict], bank.live.layout)
    wait_for(lambda: min(offsets()) > before, "an update")
    return time.monotonic() - started


def flood(bootstrap: str, bank: Bank) -> None:
    scored = Batch.join(list(bank.batches(FLOOD)))
    verdicts = [
        Verdict(
            record_id.decode(),
            Finding.CLEARED if row % 10 else Finding.CASE,
            "",
            time_ms,
            time_ms,
            scored.codes[row],
        )
        for row, (record_id, time_ms) in enumerate(
            zip(scored.ids.tolist(), scored.times_ms.tolist(), strict=True)
        )
    ]
    with deployment(bootstrap, bank, PARTITIONS) as group, ThreadPoolExecutor() as pool:
        group.ccrwatch("promote", bank.folder / "model")
        worker = start_worker(group).wait_until_ready()
        measuring = pool.submit(latencies_ms, group, bank)
        wait_for(lambda: worker.metric("ccrwatch_records_total") > FLOOD, "the records of the verdicts")
        waits_s = [update_s(group, bank, each) for each in verdicts[1:50:10]]
        row(
            "from a verdict to its update on every partition",
            f"at most {max(waits_s):.1f} s of {len(waits_s)}",
        )
        started = time.monotonic()
        label(group, verdicts, bank.live.layout)
        group.wait_for_learner(verdicts=FLOOD + len(waits_s))
        row(f"{FLOOD:,} verdicts at once are sent and learned in", f"{time.monotonic() - started:.0f} s")
        row("the longest wait of an event meanwhile, with one worker", f"{measuring.result().max():.0f} ms")


def compare(banks: Banks, bootstrap: str) -> None:
    titles = (
        "alerts a day, live",
        "in `backtest`",
        "caught, live over `backtest`",
        "scores over cases, live and in `backtest`",
        "seconds",
    )
    header("times the history's traffic", "partitions", "days", "times its share of cases", *titles)
    for backlog in BACKLOGS:
        row(*backlog, *backlog_row(bootstrap, banks[SHAPE], *backlog))
    header("what", "measured")
    flood(bootstrap, banks[Shape()])
