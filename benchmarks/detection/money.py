"""The money that `--rank loss` catches beside `--rank score`, on the raw streams.

python -m benchmarks.detection.money --data DIR [--seed N] [STREAM...]

Exits 0 when loss catches a tenth more on each stream, with alerts for about half of the cases.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.detection import event_streams
from benchmarks.detection.event_judge import backtest, fit
from benchmarks.detection.event_streams import EventStream
from benchmarks.markdown import header, row

LEAST_GAIN = 1.1


def budget_for_half(stream: EventStream, scores: pd.Series) -> float:
    """The reviews a day that the highest scores make, taking half as many as there are cases."""
    rows = stream.table.assign(is_case=stream.is_case).set_index("id").loc[scores.index]
    top = rows.loc[scores.nlargest(rows.is_case.sum() // 2).index]
    days = (rows.time.max() - rows.time.min()) / pd.Timedelta(days=1)
    return round(top.groupby([stream.entities[0], top.time.dt.date]).ngroups / days, 1)


def compare(stream: EventStream) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fit("ccrwatch", stream, folder)
        budget = budget_for_half(stream, backtest("ccrwatch", folder).score)
        stream.table.id[stream.is_case].to_csv(folder / "truth.csv", index=False)
        backtest("ccrwatch", folder, f"--alerts-per-day {budget} --truth truth.csv --json out.json")
        return json.loads((folder / "out.json").read_text())["models"][0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=event_streams.STREAMS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0, help="chooses the cases that get a label")
    arguments, gains = parser.parse_args(), []
    header("stream", "budget", "reviews a day", "cases caught", "money caught", "more money")
    for name in arguments.names:
        model = compare(event_streams.build(name, arguments.seed, arguments.data))
        score, loss = model["by_rank"]["score"], model["by_rank"]["loss"]
        gains.append(loss["money_caught"] / score["money_caught"])
        row(
            name,
            model["policy"]["alerts_per_day"],
            f"{score['reviews_per_day']:.1f} → {loss['reviews_per_day']:.1f}",
            f"{score['recall']['value']:.0%} → {loss['recall']['value']:.0%}",
            f"{score['money_share']:.0%} → {loss['money_share']:.0%}",
            f"{gains[-1] - 1:+.0%}",
        )
    return 0 if min(gains) >= LEAST_GAIN else 1


if __name__ == "__main__":
    sys.exit(main())
