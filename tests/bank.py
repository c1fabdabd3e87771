"""A small simulated bank with a fitted model, shared by tests that need one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile, CcrWriter
from ccrwatch.ingest.ccr.records import encode
from tests.commands import ccrwatch

METHODS = {
    "default": [],
    "thesis": ["--method", "thesis", "--lambda", 20],
    "probit": ["--method", "thesis", "--lambda", 20, "--link", "probit", "--ball", "l2"],
    "em": ["--method", "em"],
    "features": ["--features"],
}


@dataclass(eq=False)
class Bank:
    folder: Path

    @staticmethod
    def simulate(folder, records, features, *flags):
        ccrwatch("simulate", "-o", folder, "--records", records, "--features", features, *flags)
        return Bank(folder)

    @property
    def history(self):
        return self.folder / "history.ccr"

    @property
    def live(self):
        return self.folder / "live.ccr"

    @property
    def labels(self):
        return self.folder / "labels.csv"

    @property
    def model(self):
        return self.model_by("default")

    @cached_property
    def features(self):
        path = self.folder / "features.json"
        ccrwatch("features", self.history, "--labels", self.labels, "-o", path, "--steps", 3)
        return path

    @cached_property
    def random_model(self):
        """Fitted on labels that were drawn at random."""
        ids = Batch.join(list(CcrFile(self.history).batches())).ids.astype(str)
        labels, model = self.folder / "random.csv", self.folder / "random"
        labels.write_text("\n".join(["id", *np.random.default_rng(0).choice(ids, 150, replace=False)]))
        ccrwatch("fit", self.history, "--labels", labels, "-o", model)
        return model

    def model_by(self, method):
        if not (self.folder / method).exists():
            flags = [*METHODS[method], *([self.features] if method == "features" else [])]
            self.fit(method, "--alerts-per-day", 20, *flags)
        return self.folder / method

    def fit(self, name, *flags):
        ccrwatch("fit", self.history, "--labels", self.labels, "-o", self.folder / name, *flags)
        return self.folder / name

    @cached_property
    def layout(self):
        return CcrFile(self.live).layout

    @cached_property
    def records(self):
        """The live ones."""
        return Batch.join(list(CcrFile(self.live).batches()))

    def ids(self, start=0, stop=None):
        return [each.decode() for each in self.records.ids[start:stop]]

    def messages(self, start=0, stop=None):
        """Live records as keyword arguments of `Producer.produce`."""
        batch = self.records[start:stop]
        rows = encode(batch, self.layout)
        return [
            {"key": key, "value": row.tobytes()} for key, row in zip(batch.ids.tolist(), rows, strict=True)
        ]

    def write(self, path, rows):
        """Some of the live records, as a file."""
        with path.open("wb") as stream:
            CcrWriter(stream, self.layout).write(self.records[rows])
        return path
