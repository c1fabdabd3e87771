"""Run a backtest and read what it wrote."""

import csv
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from ccrwatch.ingest.ccr.files import CcrWriter
from tests.commands import ccrwatch


@dataclass
class Run:
    folder: Path
    stdout: str
    stderr: str

    @cached_property
    def rows(self):
        with (self.folder / "scores.csv").open(newline="") as stream:
            return list(csv.DictReader(stream))

    @property
    def ids(self):
        return [row["id"] for row in self.rows]

    @property
    def scores(self):
        return np.array([float(row["score"]) for row in self.rows])

    @property
    def alerts(self):
        return np.array([row["alert"] == "1" for row in self.rows])

    @cached_property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    @property
    def model(self):
        return self.results["models"][0]

    @property
    def page(self):
        return (self.folder / "report.html").read_text(encoding="utf-8")


def backtest(parent, *arguments, report=False, results=True):
    folder = Path(mkdtemp(dir=parent))
    outputs = ["--scores", folder / "scores.csv"]
    outputs += ["--json", folder / "results.json"] * results + ["--report", folder / "report.html"] * report
    done = ccrwatch("backtest", *arguments, *outputs)
    return Run(folder, done.stdout, done.stderr)


def write_records(path, layout, batch):
    with path.open("wb") as stream:
        CcrWriter(stream, layout).write(batch)
    return path
