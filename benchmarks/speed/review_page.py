"""The review page with 100,000 past alerts: how soon it starts, and how soon each address answers."""

import json
import time
from statistics import median

import msgpack
import numpy as np
import psutil

from benchmarks.markdown import header, row
from benchmarks.speed.banks import Banks, Shape
from benchmarks.speed.group import cpu_seconds, deployment
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.kafka.clients import new_producer
from ccrwatch.worker.kafka.messages.cases import HeldRecord
from ccrwatch.worker.kafka.writer import send_alike
from ccrwatch.worker.settings import Settings
from tests.kafka.deployment import wait_for
from tests.kafka.review.process import PageProcess, fetch

ALERTS, DAYS, OPEN, ASKED = 100_000, 130, 5000, 20
PATHS = {
    "the queue, with a review": "",
    "a search of all reviews": "?state=all&search=M00042",
    "the last page of all reviews": f"?state=all&start={ALERTS}",
    "a review": "review?id=alert-50000",
    "results": "results",
}


def raise_alerts(settings: Settings) -> None:
    """As of a recipe with two entities. One in five is a repeat. All but OPEN are decided."""
    rng, now_ms = np.random.default_rng(0), int(time.time() * 1000)
    reason = {
        "feature": "card_over_usual",
        "value": "amount 480, 9 times this card's usual",
        "contribution": 1.0,
    }
    events, verdicts, records = [], [], {}
    for number in range(ALERTS):
        first = number - (number % 5 == 4)
        card, amount, score = first % 20_000, round(rng.lognormal(4, 1), 2), rng.random()
        record_id, time_ms = f"alert-{number}", now_ms - (ALERTS - number) * DAYS * DAY_MS // ALERTS
        context = {"card": f"****{card % 10_000:04}", "merchant": f"M{number % 3000:05}", "amount": amount}
        held = records[record_id] = HeldRecord(
            rng.bytes(120), "", json.dumps(context).encode(), rng.bytes(330)
        )
        event = {
            "id": record_id,
            "time": time_ms,
            "score": score,
            "alert": True,
            "partition": 0,
            "offset": number,
        }
        event |= {
            "review": f"alert-{first}",
            "entity": f"{card + 1:016x}",
            "amount": amount,
            "context": context,
        }
        events.append(
            msgpack.packb(event | {"reasons": [reason] * 5, "record": held.value, "details": held.details})
        )
        finding = Finding.CLEARED if first % 7 else Finding.CASE
        verdicts.append(Verdict(record_id, finding, "", time_ms + 1, time_ms, None))
    with new_producer(settings) as producer:
        send_alike(producer, settings.topics.flagged, [each.encode() for each in records], events)
    publish_verdicts(settings, verdicts[:-OPEN], records, "analyst")


def answer_ms(link: str, path: str, body: object = None) -> float:
    started = time.perf_counter()
    fetch(link, path, body)
    return 1000 * (time.perf_counter() - started)


def compare(banks: Banks, bootstrap: str) -> None:
    bank = banks[Shape(features=40)]
    with deployment(bootstrap, bank, 1) as group:
        group.ccrwatch("promote", bank.folder / "model")
        raise_alerts(group.settings)
        measure(group.flags)


def measure(flags: list[str]) -> None:
    started = time.monotonic()
    with PageProcess(*flags) as page:
        link, process = page.await_link(), psutil.Process(page.process.pid)
        wait_for(lambda: json.loads(fetch(link, "status"))["open"] == OPEN * 4 // 5, "all the alerts")
        header("start, s", "CPU s", "memory, MB")
        row(
            f"{time.monotonic() - started:.1f}",
            f"{cpu_seconds(process):.1f}",
            process.memory_info().rss >> 20,
        )
        header("answer", "median, ms", "slowest, ms")
        verdicts = (
            {"review": f"alert-{ALERTS - 5 * each}", "decision": "fraud", "seen": -1}
            for each in range(1, ASKED + 1)
        )
        times_ms = {"a verdict, until Kafka has it": [answer_ms(link, "verdict", each) for each in verdicts]}
        started = time.monotonic()
        wait_for(lambda: "Precision" in fetch(link, "figures?last=all"), "the figures")
        times_ms["the figures of all days, worked out once"] = [1000 * (time.monotonic() - started)]
        times_ms |= {name: [answer_ms(link, path) for _ in range(ASKED)] for name, path in PATHS.items()}
        for name, own in times_ms.items():
            row(name, f"{median(own):.0f}", f"{max(own):.0f}")
