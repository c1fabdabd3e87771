"""How often the trial of `promote` refuses sound fits and fits on random labels.

python -m benchmarks.detection.trial --data DIR
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.detection import streams
from benchmarks.markdown import header, row
from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.worker.admin.trial import RECORDS, Contender, judge, judge_by_fit
from ccrwatch.worker.jobs.model_files import read_model
from tests.commands import ccrwatch

BANKS = {"bank": (40, 0.02), "wide bank": (300, 0.005)}  # features, and the share of cases
GROUPS = {
    "Banks and four tables": [
        *BANKS,
        *("vehicle_claims", "taiwan_default", "polish_bankruptcy", "ulb_creditcard_sample"),
    ],
    "Three more tables": ["ethereum_accounts", "internet_ads", "handbook"],
}
METHODS = {"default": [], "thesis": ["--method", "thesis", "--lambda", 20]}
STATES = ("no traffic", "no verdicts", "10 cases", "all cases", "cases among its top 150", "another recipe")


def write_stream(name: str, data: Path, folder: Path) -> set[str]:
    """Returns the ids of the labelled cases."""
    if name in BANKS:
        features, rate = BANKS[name]
        ccrwatch(
            "simulate",
            "-o",
            folder,
            "--records",
            24_000,
            "--days",
            24,
            "--features",
            features,
            "--case-rate",
            rate,
        )
    else:
        streams.build(name, 0, data).write(folder)
    return {key for path in folder.glob("*labels.csv") for key in pd.read_csv(path, dtype=str)["id"]}


def successions(folder: Path, cases: set[str]) -> Iterator[tuple[str, Contender, Contender]]:
    """The kind of candidate, the candidate, and the live model."""
    ids = records(folder / "history.ccr").ids.astype(str)
    true, random = ids[np.isin(ids, list(cases))], np.random.default_rng(10)
    half = random.choice(true, len(true) // 2, replace=False)
    drawn = [random.choice(ids, count, replace=False) for count in (40, len(true), len(true))]

    def fit(method: str, labelled: np.ndarray) -> Contender:
        (folder / "ids.csv").write_text("\n".join(["id", *labelled]))
        ccrwatch(
            "fit",
            folder / "history.ccr",
            "--labels",
            folder / "ids.csv",
            "-o",
            folder / "model",
            *METHODS[method],
        )
        model = read_model(folder / "model")
        return Contender(model, model.new_learner().predictor)

    live, weaker = fit("default", true), fit("default", half)
    yield from [("sound, default", weaker, live), ("sound, default", live, weaker)]
    yield from (("sound, thesis", fit("thesis", labelled), live) for labelled in (true, half))
    for labelled in drawn:
        yield "random, default", (mistaken := fit("default", labelled)), live
        yield "sound, default", live, mistaken
        yield "random, thesis", fit("thesis", labelled), live


def passes(new: Contender, live: Contender, traffic: np.ndarray, is_case: np.ndarray) -> list[bool]:
    """In each of `STATES`."""
    top, cases = np.argsort(-live.predictor.score(traffic))[:150], traffic[is_case]
    known = [cases[:0], cases[:10], cases, traffic[top[is_case[top]]]]
    outcomes = [
        judge(new, live, traffic[:0], cases[:0]),
        *(judge(new, live, traffic, each) for each in known),
    ]
    return [each.passes for each in (*outcomes, judge_by_fit(new.model, live.model))]


def records(path: Path) -> Batch:
    return Batch.join(list(CcrFile(path).batches()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the judges' tables")
    data = parser.parse_args().data
    for title, names in GROUPS.items():
        results = defaultdict(list)
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                cases = write_stream(name, data, Path(folder))
                traffic = records(Path(folder, "live.ccr"))[:RECORDS]
                is_case = np.isin(traffic.ids.astype(str), list(cases))
                for kind, new, live in successions(Path(folder), cases):
                    results[kind].append(passes(new, live, traffic.codes, is_case))
        header(f"{title}: refused", "of", *STATES)
        for kind, passed in sorted(results.items()):
            row(kind, len(passed), *np.sum(np.logical_not(passed), axis=0))


if __name__ == "__main__":
    main()
