"""`run` on a backlog, beside loops that do less or use other learners. Each figure is a median."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.markdown import header, row
from benchmarks.processes import ccrwatch
from benchmarks.speed.banks import Bank, Banks, Shape
from benchmarks.speed.generated import write_features
from benchmarks.speed.group import Rate, deployment, fill, label, peer, rate, start_worker
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.model.scoring.fitted import Model
from tests.kafka.deployment import Deployment

REPEATS = 3
QUIX = [Path(sys.prefix, "quix/bin/python"), "-P", Path(__file__).parent / "peers/quix.py"]
LOOP = [sys.executable, "-m", "benchmarks.speed.peers.loop"]

Contender = Callable[[Deployment, Bank, int], Rate]


def worker(model: str = "model") -> Contender:
    def run(group: Deployment, bank: Bank, records: int) -> Rate:
        member = start_worker(group)
        member.wait_for_log("partitions assigned")
        label(group, bank.labels, bank.live.layout)
        group.ccrwatch("promote", bank.folder / model)
        return rate(group, [member.wait_until_ready().process], records)

    return run


def other(command: list, *arguments: str) -> Contender:
    def run(group: Deployment, bank: Bank, records: int) -> Rate:
        with peer(command, group, bank.shape.features, *arguments) as process:
            return rate(group, [process], records)

    return run


def race(
    bootstrap: str, bank: Bank, partitions: int, contenders: dict[str, Contender], slots: int
) -> dict[str, Rate]:
    """All read one input topic, in turns."""
    rates = {name: [] for name in contenders}
    with deployment(bootstrap, bank, partitions) as source:
        fill(source, bank, bank.shape.records, slots or bank.shape.features)
        for _ in range(REPEATS):
            for name, contender in contenders.items():
                with deployment(bootstrap, bank, partitions, source) as group:
                    rates[name].append(contender(group, bank, bank.shape.records))
    return {name: Rate(*np.median(each, axis=0)) for name, each in rates.items()}


def compare(banks: Banks, bootstrap: str) -> None:
    usual = {"`run`": worker(), "no model": other(LOOP, "none")}
    everyone = usual | {
        "constant events": other(LOOP, "copy"),
        "scikit-learn": other(LOOP, "sgd"),
        "Quix Streams and Vowpal Wabbit": other(QUIX),
    }
    bank = banks[Shape()]
    write_features(Model.unseal((bank.folder / "model").read_bytes()), bank.folder / "features.json")
    ccrwatch(f"{bank.fit} --features features.json -o generated", bank.folder)
    generated = {"`run`, 25 generated features": worker("generated")}
    header("input", "consumer", "records a second", "per CPU-second", "peak MB", "`run` over it", "by CPU")
    for title, shape, partitions, contenders, slots in [
        ("1,523 features, 1 partition", Shape(), 1, everyone | generated, 0),
        ("in 10,000 slots", Shape(), 1, usual, Layout.slots),
        ("12 partitions", Shape(), 12, usual, 0),
        ("48 partitions", Shape(), 48, usual, 0),
        ("15 features", Shape(features=15), 1, usual, 0),
        ("10,000 features", Shape(features=10_000, records=400_000), 1, usual, 0),
    ]:
        rates = race(bootstrap, banks[shape], partitions, contenders, slots)
        for name, (per_second, per_cpu_second, peak_mb) in rates.items():
            ours = rates["`run`"]
            figures = (f"{round(figure, -2):,.0f}" for figure in (per_second, per_cpu_second))
            ratios = f"{ours.per_second / per_second:.2f}", f"{ours.per_cpu_second / per_cpu_second:.2f}"
            row(title, name, *figures, f"{peak_mb:,.0f}", *(ratios if name != "`run`" else ("", "")))
            title = ""
