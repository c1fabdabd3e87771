"""Simulated banks of several shapes, as files and a model fitted with the defaults."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.processes import ccrwatch
from ccrwatch.ingest.batch import DAY_MS, Batch
from ccrwatch.ingest.ccr.files import CcrFile, CcrWriter
from ccrwatch.ingest.labels import write_labels
from ccrwatch.ingest.simulator import Simulation
from ccrwatch.model.scoring.fitted import Model

RECORDS_A_DAY = 100_000
BANK_LIKE = 0.00015  # 15 cases a day
_HISTORY_RECORDS, _HISTORY_CASES = 200_000, 300
_MOST_HISTORY_BYTES = 400_000_000


@dataclass(frozen=True)
class Shape:
    features: int = 1523
    records: int = 1_000_000  # of the live part
    case_rate: float = BANK_LIKE

    def __str__(self) -> str:
        return f"{self.features:,} features, {self.records:,} records, {self.case_rate:.3%} cases"


class Bank:
    """history.ccr, live.ccr, labels.csv and model, in a folder."""

    def __init__(self, shape: Shape, folder: Path, seed: int) -> None:
        self.shape, self.folder = shape, folder
        folder.mkdir()
        history, self.sampled = _sampled_history(shape, seed)
        self.live = Simulation(
            shape.records,
            shape.features,
            days=max(shape.records // RECORDS_A_DAY, 4),
            seed=seed + 1,
            case_rate=shape.case_rate,
            history_share=0,
            start_ms=history.start_ms + history.days * DAY_MS,
        )
        past, self.labels = self._write("history.ccr", history), self._write("live.ccr", self.live)
        write_labels(folder / "labels.csv", past + self.labels)
        self.fit = f"fit history.ccr --labels labels.csv --sampled {self.sampled}"
        ccrwatch(f"{self.fit} -o model", folder)

    def model(self) -> Model:
        return Model.unseal((self.folder / "model").read_bytes())

    def batches(self, stop: int | None = None) -> Iterator[Batch]:
        return CcrFile(self.folder / "live.ccr").batches(stop=stop)

    def _write(self, name: str, simulation: Simulation) -> list:
        labels = []
        with (self.folder / name).open("wb") as stream:
            writer = CcrWriter(stream, simulation.layout)
            for part in simulation.parts():
                writer.write(part.batch)
                labels += (verdict for _, verdict in part.labels)
        return sorted(labels, key=lambda verdict: verdict.labelled_at_ms)


def _sampled_history(shape: Shape, seed: int) -> tuple[Simulation, float]:
    """As a bank keeps it: every labelled case and a share of the rest. Returns that share too."""
    records = min(_HISTORY_RECORDS, _MOST_HISTORY_BYTES // shape.features)
    sampled = min(records * shape.case_rate / _HISTORY_CASES, 1.0)
    whole = Simulation(records, shape.features, seed=seed, history_share=1)
    labelled = whole.labelled_share * shape.case_rate / sampled
    case_rate = labelled + (1 - whole.labelled_share) * shape.case_rate
    days = round(records / sampled / RECORDS_A_DAY)
    return replace(whole, days=days, case_rate=case_rate, labelled_share=labelled / case_rate), sampled


class Banks(dict[Shape, Bank]):
    """Each is made when it is first asked for."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed

    def __missing__(self, shape: Shape) -> Bank:
        self[shape] = Bank(shape, self.folder / f"bank-{len(self)}", self.seed)
        return self[shape]
