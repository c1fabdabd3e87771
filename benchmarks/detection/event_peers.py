"""Score the raw streams as a data scientist would, and write event_peers.json.

python -m benchmarks.detection.event_peers --data DIR [--seed N] [--out FILE] [STREAM...]

Needs the `bench` extra. Each peer is LightGBM, fitted from scratch eight times on every row whose
label has matured, on one of two sets of features:
  plain    each row's own columns, and the hour and weekday
  expert   those, and for each entity its earlier rows and its confirmed cases so far, in exact windows
"""

from __future__ import annotations

import argparse
import json
from itertools import pairwise
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.detection import event_streams
from benchmarks.detection.event_streams import EventStream
from benchmarks.detection.peers import REFITS, TREES, quality

HOUR, DAY = 3600, 86_400
WINDOWS, CASE_WINDOWS = (HOUR, DAY, 7 * DAY, 30 * DAY), (DAY, 7 * DAY, 30 * DAY)
ENTITY_STRIDE = 10**10  # seconds; keeps one entity's moments apart from the next one's


def seconds(times: pd.Series) -> np.ndarray:
    return times.to_numpy("datetime64[s]").astype(np.int64)


def plain_features(stream: EventStream) -> pd.DataFrame:
    table = stream.table
    features = pd.DataFrame({"hour": table.time.dt.hour, "weekday": table.time.dt.day_of_week})
    for name, column in table.drop(columns=["id", "time", *stream.entities]).items():
        if pd.api.types.is_datetime64_any_dtype(column):
            features[name] = seconds(table.time) - seconds(column)
        else:
            features[name] = column if pd.api.types.is_numeric_dtype(column) else column.astype("category")
    return features


def entity_features(stream: EventStream, entity: str) -> pd.DataFrame:
    keys = pd.factorize(stream.table[entity])[0]
    order = np.argsort(keys, kind="stable")
    moments = (keys * ENTITY_STRIDE + seconds(stream.table.time))[order]
    amounts, rows = stream.table.amount.to_numpy(float)[order], np.arange(len(keys))
    spent = np.append(0, amounts.cumsum())
    labelled = stream.labelled_at.notna().to_numpy()
    arrivals = np.sort(keys[labelled] * ENTITY_STRIDE + seconds(stream.labelled_at[labelled]))

    waits = np.diff(moments, prepend=-2 * ENTITY_STRIDE)
    features = {"since_last": np.where(waits < ENTITY_STRIDE / 2, waits, np.nan)}
    for window in WINDOWS:
        first = np.minimum(np.searchsorted(moments, moments - window), rows)
        count, total = rows - first, spent[rows] - spent[first]
        mean = np.where(count > 0, total / np.maximum(count, 1), np.nan)
        features |= {f"count_{window}": count, f"sum_{window}": total, f"mean_{window}": mean}
        features[f"over_mean_{window}"] = amounts / (mean + 0.01)
    for window in CASE_WINDOWS:
        cases = np.searchsorted(arrivals, moments) - np.searchsorted(arrivals, moments - window)
        features |= {
            f"cases_{window}": cases,
            f"case_rate_{window}": cases / (features[f"count_{window}"] + 1),
        }
    frame = pd.DataFrame(features, index=order, dtype=np.float32).sort_index()
    frame[keys < 0] = np.nan
    return frame.add_prefix(f"{entity}_")


def expert_features(stream: EventStream) -> pd.DataFrame:
    return pd.concat([plain_features(stream), *(entity_features(stream, e) for e in stream.entities)], axis=1)


def refitted(stream: EventStream, features: pd.DataFrame) -> np.ndarray:
    times, labelled = stream.table.time, stream.labelled_at.notna().to_numpy()
    cuts = np.linspace(stream.is_judged.argmax(), len(times), REFITS + 1).astype(int)
    scores = []
    for start, stop in pairwise(cuts):
        mature = times.searchsorted(times.iloc[start] - 1.5 * stream.delay)
        known = lightgbm.Dataset(features.iloc[:mature], labelled[:mature].astype(int))
        scores.append(lightgbm.train(TREES, known, 150).predict(features.iloc[start:stop]))
    return np.concatenate(scores)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=event_streams.STREAMS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with TABLE.parquet for each stream"
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("event_peers.json"))
    args = parser.parse_args()
    results = {}
    for name in args.names:
        stream = event_streams.build(name, args.seed, args.data)
        truth = stream.is_case[stream.is_judged]
        peers = {"plain": plain_features, "expert": expert_features}
        results[name] = {peer: quality(truth, refitted(stream, make(stream))) for peer, make in peers.items()}
        print(name, len(stream.table), results[name], flush=True)
        args.out.write_text(json.dumps({"seed": args.seed, "streams": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
