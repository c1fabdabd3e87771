"""A data scientist's pipeline: exact windows and confirmed cases for each entity, and LightGBM refitted.

python expert.py TABLE LABELS SCORES ENTITY...

It scores the last 40% of the rows in eight parts, each by a model fitted on all rows whose label has matured.
"""

import sys
from itertools import pairwise

import lightgbm
import numpy as np
import pandas as pd

TREES = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 40}
TREES |= {"lambda_l2": 10, "feature_fraction": 0.5, "max_bin": 63, "verbose": -1, "num_threads": 1}
REFITS, ROUNDS, FITTED_SHARE = 8, 150, 0.6
HOUR_S, DAY_S = 3600, 86_400
WINDOWS_S, MATURE_S = (HOUR_S, DAY_S, 7 * DAY_S, 30 * DAY_S), 3 * DAY_S
STRIDE_S = 10**10  # keeps one entity's moments apart from the next one's


def seconds(times: pd.Series) -> np.ndarray:
    return pd.to_datetime(times, format="ISO8601").to_numpy("datetime64[s]").astype(np.int64)


def entity_features(
    keys: np.ndarray, times_s: np.ndarray, amounts: np.ndarray, cases: pd.Series
) -> pd.DataFrame:
    """`cases` holds the time of each label, by row."""
    order, rows = np.argsort(keys, kind="stable"), np.arange(len(keys))
    moments, amounts = (keys * STRIDE_S + times_s)[order], amounts[order]
    spent, arrivals = np.append(0, amounts.cumsum()), np.sort(keys[cases.index] * STRIDE_S + cases.to_numpy())
    waits = np.diff(moments, prepend=-2 * STRIDE_S)
    features = {"since_last": np.where(waits < STRIDE_S / 2, waits, np.nan)}
    for window in WINDOWS_S:
        first = np.minimum(np.searchsorted(moments, moments - window), rows)
        count, total = rows - first, spent[rows] - spent[first]
        mean = np.where(count > 0, total / np.maximum(count, 1), np.nan)
        features |= {f"count_{window}": count, f"sum_{window}": total, f"mean_{window}": mean}
        features[f"over_mean_{window}"] = amounts / (mean + 0.01)
        if window >= DAY_S:
            confirmed = np.searchsorted(arrivals, moments) - np.searchsorted(arrivals, moments - window)
            features |= {f"cases_{window}": confirmed, f"case_rate_{window}": confirmed / (count + 1)}
    frame = pd.DataFrame(features, index=order, dtype=np.float32).sort_index()
    frame[keys < 0] = np.nan
    return frame


def main(table_path: str, labels_path: str, scores_path: str, *entities: str) -> None:
    table, labels = pd.read_csv(table_path), pd.read_csv(labels_path)
    times_s, amounts = seconds(table["time"]), table["amount"].fillna(0).to_numpy(float)
    cases = pd.Series(seconds(labels["labelled_at"]), pd.Index(table["id"]).get_indexer(labels["id"]))
    own = table.drop(columns=["id", "time", *entities])
    own = own.astype(dict.fromkeys(own.select_dtypes(exclude="number"), "category"))
    parts = [own.assign(hour=times_s // HOUR_S % 24, weekday=times_s // DAY_S % 7)]
    for name in entities:
        parts.append(entity_features(pd.factorize(table[name])[0], times_s, amounts, cases).add_prefix(name))
    features, is_case = pd.concat(parts, axis=1), table.index.isin(cases.index)
    cuts, scores = np.linspace(int(FITTED_SHARE * len(table)), len(table), REFITS + 1).astype(int), []
    for start, stop in pairwise(cuts):
        mature = times_s.searchsorted(times_s[start] - MATURE_S)
        model = lightgbm.train(TREES, lightgbm.Dataset(features[:mature], is_case[:mature]), ROUNDS)
        scores.append(model.predict(features[start:stop]))
    table[cuts[0] :][["id"]].assign(score=np.concatenate(scores)).to_csv(scores_path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
