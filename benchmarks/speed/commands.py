"""Every command as a whole process, in the order of a deployment's life, on few and on many payments."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.markdown import header, row
from benchmarks.processes import Cost, ccrwatch
from benchmarks.speed.banks import Banks
from benchmarks.speed.events import topics
from benchmarks.speed.group import start_worker
from tests.kafka.deployment import Deployment
from tests.kafka.faults.actions import create_topic

SIZES = (20_000, 1_000_000)  # half are history, and half go live
_PAST = "history.csv --labels labels.csv"
_ROLES = "--id id --time time --amount amount --entity card --entity terminal"
_ON_FILES = {
    "recipe": f"recipe {_PAST} {_ROLES} -o recipe.json",
    "encode": f"encode {_PAST} --recipe recipe.json -o history.ccr",
    "inspect": "inspect history.ccr",
    "features --steps 10": "features history.ccr --labels labels.csv --steps 10 -o features.json",
    "fit --method thesis": "fit history.ccr --labels labels.csv --method thesis -o thesis.model",
    "fit": f"fit {_PAST} --recipe recipe.json -o model",
    "backtest --report": "backtest payments.csv --labels labels.csv --model model --report report.html",
}
_READING = ("status", "alerts", "report", "models", "dead-letters", "audit")

Run = Callable[[str, str], None]


def _live(group: Deployment, folder: Path, run: Run) -> None:
    topic, live = f"{group.name}-payments", pl.read_csv(folder / "live.csv")
    create_topic(group, topic, 3)
    run("init", f"init --events {topic} --partitions 12")
    run("promote", "promote model")
    run("warm", f"warm {_PAST}")
    run("publish", "publish live.csv")
    worker = start_worker(group)
    group.drain_events(topic, len(live))
    labels = pl.read_csv(folder / "labels.csv")
    labels.filter(pl.col("id").is_in(live["id"].to_list())).write_csv(folder / "chargebacks.csv")
    run("label --labels", "label --labels chargebacks.csv")
    alert = group.ccrwatch("alerts", "--top", 1, "--format", "csv").stdout
    run("show", f"show {pl.read_csv(alert.encode())['id'][0]}")
    run("label ID", f"label {live['id'][len(live) // 2]}")
    for command in _READING:
        run(command, command)
    run("export", "export -o export.model")
    run("dump", "dump -o dump.parquet --labels-out dumped.csv")
    run("backtest --topic", f"backtest --topic {topic} --model model")
    run("promote --shadow", "promote export.model --shadow --force")
    run("compare", "compare")
    run("promote, with its trial", "promote export.model")
    run("rollback", "rollback")
    worker.stop()


def costs_at(payments: int, banks: Banks, bootstrap: str) -> dict[str, Cost]:
    (root := banks.folder / f"commands-{payments}").mkdir(exist_ok=True)
    size = f"--records {payments} --features 1 --days 20 --seed {banks.seed}"
    costs, folder = {"simulate": ccrwatch(f"simulate -o . {size}", root)}, root / "raw"
    costs |= {title: ccrwatch(command, folder) for title, command in _ON_FILES.items()}
    with topics(bootstrap, folder) as group:

        def run(title: str, command: str) -> None:
            costs[title] = ccrwatch(" ".join([command, *group.flags]), folder)

        _live(group, folder, run)
    return costs


def compare(banks: Banks, bootstrap: str) -> None:
    costs_at(SIZES[0], banks, bootstrap)  # compiles the kernels
    columns = [costs_at(payments, banks, bootstrap) for payments in SIZES]
    header("wall s, CPU s and peak MB", *(f"{payments:,} payments" for payments in SIZES))
    for title in columns[0]:
        costs = (column[title] for column in columns)
        row(f"`{title}`", *(f"{each.wall_s:.1f}, {each.cpu_s:.1f}, {each.peak_mb:,.0f}" for each in costs))
