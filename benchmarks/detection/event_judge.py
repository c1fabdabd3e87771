"""Give ccrwatch raw transactions, let it build entity history itself, and compare with the peers.

python -m benchmarks.detection.event_judge --data DIR [--ccrwatch PATH] [--peers FILE] [STREAM...]

The product is told which columns are entities and
which is the amount, and nothing else. Exits 0 when the targets hold for the streams run.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.detection import event_streams
from benchmarks.detection.event_streams import EventStream
from benchmarks.detection.judge import run


def fit(command: str, stream: EventStream, folder: Path, flags: str = "") -> None:
    stream.write(folder)
    history = f"events.parquet --labels labels.csv --to {stream.history_end:%Y-%m-%dT%H:%M:%SZ}"
    entities = " ".join(f"--entity {name}" for name in stream.entities)
    run(command, f"recipe {history} --id id --time time --amount amount {entities} -o recipe.json", folder)
    run(command, f"fit {history} --recipe recipe.json {flags} -o model", folder)


def backtest(command: str, folder: Path, flags: str = "") -> pd.DataFrame:
    run(
        command,
        f"backtest events.parquet --model model --labels labels.csv --scores scores.csv {flags}",
        folder,
    )
    return pd.read_csv(folder / "scores.csv", index_col="id")


def product_scores(command: str, stream: EventStream) -> tuple[np.ndarray, np.ndarray]:
    """With learning and frozen. Also checks that no score depends on a later row or label."""
    judged = stream.table[stream.is_judged]
    midpoint = judged.time.iloc[len(judged) // 2]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fit(command, stream, folder)
        learning, frozen = backtest(command, folder).score, backtest(command, folder, "--frozen").score
        stream.write(folder, until=midpoint)
        blind = backtest(command, folder).score
    early = judged.id[judged.time < midpoint]
    if not learning[early].equals(blind[early]):
        sys.exit("scores changed when later rows and labels were removed")
    return learning[judged.id].to_numpy(), frozen[judged.id].to_numpy()


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=event_streams.STREAMS)
    parser.add_argument("--ccrwatch", default="ccrwatch", help="on PATH, or an absolute path")
    parser.add_argument("--peers", type=Path, default=Path(__file__).with_name("event_peers.json"))
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with TABLE.parquet for each stream"
    )
    parser.add_argument("--mean", type=float, default=1.12, help="the least mean over the expert")
    parser.add_argument("--worst", type=float, default=1.03, help="the least on any stream")
    args = parser.parse_args()
    peers = json.loads(args.peers.read_text())

    print(f"{'stream':18}     AP  frozen |  plain  expert")
    of_expert, of_frozen = [], []
    for name in args.names:
        stream = event_streams.build(name, peers["seed"], args.data)
        truth = stream.is_case[stream.is_judged]
        ap, frozen = (
            average_precision_score(truth, scores) for scores in product_scores(args.ccrwatch, stream)
        )
        plain, expert = (peers["streams"][name][peer]["ap"] for peer in ("plain", "expert"))
        of_expert.append(ap / expert)
        of_frozen.append(ap / frozen)
        print(f"{name:18} {ap:6.3f} {frozen:7.3f} | {plain:6.3f} {expert:7.3f}", flush=True)

    print(
        f"AP over the expert: mean {np.mean(of_expert):.3f}, worst {min(of_expert):.3f}; "
        f"over frozen: worst {min(of_frozen):.3f}"
    )
    return (
        0
        if np.mean(of_expert) >= args.mean and min(of_expert) >= args.worst and min(of_frozen) >= 0.99
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
