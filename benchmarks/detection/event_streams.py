"""Raw transactions with late labels: an id, a time, entity ids, an amount, and no engineered feature.

The first 40% of the rows are history. Each true case is labelled with probability 0.7, between
a half and one and a half times the stream's delay later. Rows are judged, against the true
labels, from the moment that every label on history has arrived.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

STREAMS = ["handbook", "sparkov", "stone"]
ENTITY_COLUMNS = ["card", "user", "device", "terminal", "merchant", "issuer"]
FAR_FUTURE = pd.Timestamp("2200-01-01")
HISTORY_SHARE, LABELLED_SHARE = 0.4, 0.7
SHORT_STREAM, SHORT_DELAY, DELAY = pd.Timedelta(days=45), pd.Timedelta(days=2), pd.Timedelta(days=5)


@dataclass(frozen=True)
class EventStream:
    table: pd.DataFrame  # in time order, without the label
    is_case: np.ndarray
    labelled_at: pd.Series  # NaT where no label ever comes
    history_end: pd.Timestamp
    delay: pd.Timedelta

    @property
    def entities(self) -> list[str]:
        return [name for name in ENTITY_COLUMNS if name in self.table]

    @property
    def is_judged(self) -> np.ndarray:
        return (self.table.time >= self.history_end + 1.5 * self.delay).to_numpy()

    def write(self, folder: Path, until: pd.Timestamp = FAR_FUTURE) -> None:
        """Write events.parquet and labels.csv as they stood at `until`."""
        self.table[self.table.time < until].to_parquet(folder / "events.parquet", index=False)
        arrived = self.labelled_at < until
        arrivals = self.labelled_at[arrived].dt.strftime("%Y-%m-%dT%H:%M:%SZ")
        pd.DataFrame({"id": self.table.id[arrived], "labelled_at": arrivals}).to_csv(
            folder / "labels.csv", index=False
        )


def build(name: str, seed: int, data: Path) -> EventStream:
    rng = np.random.default_rng(seed)
    table = pd.read_parquet(data / f"{name}.parquet")
    is_case = table.pop("label").to_numpy() == 1
    table.insert(0, "id", [f"tx{row:09d}" for row in range(len(table))])
    delay = SHORT_DELAY if table.time.max() - table.time.min() < SHORT_STREAM else DELAY
    waits = pd.to_timedelta((rng.uniform(0.5, 1.5, len(table)) * delay.total_seconds()).astype(int), unit="s")
    labelled_at = (table.time + waits).where(is_case & (rng.random(len(table)) < LABELLED_SHARE))
    return EventStream(table, is_case, labelled_at, table.time.iloc[int(HISTORY_SHARE * len(table))], delay)
