"""The --scores table: id, score and alert, then score_2, alert_2 and so on for further models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from ingest.batch import id_bytes
from ingest.spreadsheet import as_text_cell
from worker.files import replacing
from worker.offline.backtest.replay import Step

_RECORDS_A_WRITE = 65_536
_IS_PLAIN_START = np.array([chr(byte).isalnum() for byte in range(256)])


@contextmanager
def writing_scores(path: Path) -> Iterator[Callable[[Step], None]]:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        writer = _Writer(stream)
        yield writer.add
        writer.flush()


class _Writer:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._held: list[pl.DataFrame] = []
        self._held_records = 0
        self._has_header = False

    def add(self, step: Step) -> None:
        ids = step.batch.ids.tolist()
        for row in np.flatnonzero(~_IS_PLAIN_START[id_bytes(step.batch.ids)[:, 0]]).tolist():
            ids[row] = as_text_cell(ids[row].decode()).encode()
        columns = [pl.Series("id", ids, pl.Binary)]
        for number, outcome in enumerate(step.outcomes, 1):
            suffix = f"_{number}" if number > 1 else ""
            columns.append(pl.Series(f"score{suffix}", outcome.scores))
            columns.append(pl.Series(f"alert{suffix}", outcome.alerts.view(np.uint8)))
        self._held.append(pl.DataFrame(columns))
        self._held_records += len(ids)
        if self._held_records >= _RECORDS_A_WRITE:
            self.flush()

    def flush(self) -> None:
        if self._held:
            table = pl.concat(self._held, rechunk=True).cast({"id": pl.String})
            table.write_csv(self._stream, include_header=not self._has_header)
            self._held, self._held_records, self._has_header = [], 0, True
