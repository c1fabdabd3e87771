"""Turn labelled tables into positive-unlabelled `.ccr` streams with late labels.

The first 30% of a table is history, with its labels known. After a gap of one label
delay comes the live part. Each true case is labelled with probability 0.7, and in the
live part its label arrives one delay late. Quality is judged against the true labels.

A stream's name is `TABLE`, `TABLE:wide` or `TABLE:drift`:
  wide   padded to 1,523 features with shuffled columns, exact copies and constants
  drift  wide, and halfway through, every real column trades places with a shuffled
         twin: no feature's distribution changes, but the signal has moved
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

WIDE_FEATURES = 1523
WIDE_MAX_ROWS = 60_000
HISTORY_SHARE = 0.3
LABELLED_SHARE = 0.7
LABEL_DELAY = np.timedelta64(5, "D")
UNTIMED_SPAN_MS = 100 * 86_400_000
NOT_FEATURES = ["label", "timestamp", "CUSTOMER_ID", "TERMINAL_ID"]

STREAMS = [
    "handbook",
    "ulb_creditcard_sample",
    "vehicle_claims",
    "ethereum_accounts",
    "taiwan_default",
    "polish_bankruptcy",
    "internet_ads",
    "handbook:wide",
    "vehicle_claims:wide",
    "ethereum_accounts:wide",
    "handbook:drift",
    "ethereum_accounts:drift",
    "taiwan_default:drift",
]


@dataclass(frozen=True)
class Stream:
    codes: np.ndarray  # uint8, a row per transaction, in time order
    times: np.ndarray  # datetime64[ms]
    is_case: np.ndarray
    is_labelled: np.ndarray
    history_rows: int
    label_delay: np.timedelta64 = LABEL_DELAY

    def write(self, folder: Path) -> None:
        """Write history.ccr, live.ccr and a labels file for each."""
        rows = np.arange(len(self.times))
        for name, part in zip(("history", "live"), np.split(rows, [self.history_rows]), strict=True):
            write_ccr(folder / f"{name}.ccr", ids(part), self.times[part], self.codes[part])
            cases = part[self.is_labelled[part]]
            arrivals = np.datetime_as_string(self.times[cases] + self.label_delay, timezone="UTC")
            labels = {"id": ids(cases), "case_type": "A1", "labelled_at": arrivals}
            pd.DataFrame(labels).to_csv(folder / f"{name}-labels.csv", index=False)


def ids(rows: np.ndarray) -> list[str]:
    return [f"tx{row:09d}" for row in rows]


def write_ccr(path: Path, row_ids: list[str], times: np.ndarray, codes: np.ndarray) -> None:
    header = f"CCR1 id=36 time=17 slots={codes.shape[1]} recipe=detection"
    stamps = pd.DatetimeIndex(times).strftime("%Y%m%d%H%M%S%f")
    with path.open("wb") as out:
        out.write(header.ljust(255).encode() + b"\n")
        for row_id, stamp, row in zip(row_ids, stamps, codes, strict=True):
            out.write(f"{row_id:<36}{stamp[:17]}DATA".encode() + row.tobytes())


def encode_column(column: pd.Series, history_rows: int) -> np.ndarray:
    """Bin one column into the 256 categories, from its history alone."""
    if not pd.api.types.is_numeric_dtype(column):
        by_frequency = column.iloc[:history_rows].value_counts().index
        column = column.map({level: rank for rank, level in enumerate(by_frequency)})
    values = column.to_numpy(float, na_value=np.nan)
    seen = values[:history_rows][~np.isnan(values[:history_rows])]
    levels, counts = np.unique(seen, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:10]
    top_values = levels[commonest][counts[commonest] > 0.05 * history_rows]
    rest = np.sort(seen[~np.isin(seen, top_values)])
    codes = np.full(len(values), 255)
    if len(rest):
        codes = np.minimum(200, 1 + np.searchsorted(rest, values) * 200 // len(rest))
        codes[values < rest[0]] = 254
        codes[values > rest[-1]] = 255
    for rank, value in enumerate(top_values):
        codes[values == value] = 201 + rank
    codes[np.isnan(values)] = 0
    return codes.astype(np.uint8)


def widen(codes: np.ndarray, drift: bool, rng: np.random.Generator) -> np.ndarray:
    rows, real = codes.shape
    noise = [rng.permutation(codes[:, j % real]) for j in range(WIDE_FEATURES - real - 200)]
    wide = np.column_stack([codes, *noise])
    if drift:
        wide[rows // 2 :, : 2 * real] = np.roll(wide[rows // 2 :, : 2 * real], real, axis=1)
    copies = wide[:, rng.integers(wide.shape[1], size=100)]
    constants = np.full((rows, 100), 201, np.uint8)
    return np.hstack([wide, copies, constants])[:, rng.permutation(WIDE_FEATURES)]


def build(name: str, seed: int, data: Path) -> Stream:
    table_name, _, variant = name.partition(":")
    rng = np.random.default_rng(seed)
    table = pd.read_parquet(data / f"{table_name}.parquet")
    if variant and len(table) > WIDE_MAX_ROWS:
        table = table[(table.label == 1) | (rng.random(len(table)) < WIDE_MAX_ROWS / len(table))]
    if "timestamp" in table and table.timestamp.max() - table.timestamp.min() > 6 * LABEL_DELAY:
        times = table.timestamp.to_numpy("datetime64[ms]")
    else:
        if "timestamp" not in table:
            table = table.iloc[rng.permutation(len(table))]
        elapsed = np.arange(len(table)) * (UNTIMED_SPAN_MS // len(table))
        times = np.datetime64("2025-01-01", "ms") + elapsed.astype("timedelta64[ms]")

    history_rows = int(HISTORY_SHARE * len(table))
    kept = times > times[history_rows - 1] + LABEL_DELAY
    kept[:history_rows] = True
    table, times = table[kept], times[kept]

    is_case = table.label.to_numpy() == 1
    is_labelled = is_case & (rng.random(len(table)) < LABELLED_SHARE)
    features = table.drop(columns=NOT_FEATURES, errors="ignore")
    codes = np.column_stack([encode_column(features[c], history_rows) for c in features])
    if variant:
        codes = widen(codes, variant == "drift", rng)
    return Stream(np.ascontiguousarray(codes), times, is_case, is_labelled, history_rows)
