"""The expert of `benchmarks.detection.event_peers` as a whole process, from CSV files to scores.

python -m benchmarks.speed.peers.expert TABLE LABELS SCORES

It scores the last 40% of the rows, as `try` does.
"""

import sys

import pandas as pd

from benchmarks.detection.event_peers import expert_features, refitted
from benchmarks.detection.event_streams import SHORT_DELAY, EventStream

FITTED_SHARE = 0.6


def moments(texts: pd.Series) -> pd.Series:
    return pd.to_datetime(texts, format="ISO8601").dt.tz_localize(None)


def main(table_path: str, labels_path: str, scores_path: str) -> None:
    table, labels = pd.read_csv(table_path), pd.read_csv(labels_path, index_col="id")
    table = table.assign(time=moments(table["time"]), amount=table["amount"].fillna(0))
    labelled_at = table["id"].map(moments(labels["labelled_at"]))
    history_end = table["time"].iloc[int(FITTED_SHARE * len(table))] - 1.5 * SHORT_DELAY
    stream = EventStream(table, labelled_at.notna().to_numpy(), labelled_at, history_end, SHORT_DELAY)
    scores = refitted(stream, expert_features(stream))
    table.loc[stream.is_judged, ["id"]].assign(score=scores).to_csv(scores_path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
