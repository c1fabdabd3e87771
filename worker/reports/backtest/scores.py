"""The --scores table: id, score, alert and perhaps repeat, then score_2, alert_2 and so on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from ccrwatch.ingest.batch import id_bytes
from ccrwatch.ingest.spreadsheet import as_text_cell
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.files import replacing
from ccrwatch.worker.replay.lockstep import Outcome
from ccrwatch.worker.replay.replay import Step

_RECORDS_A_WRITE = 32_768
_IS_PLAIN_START = np.array([chr(byte).isalnum() for byte in range(256)])


@contextmanager
def writing_scores(path: Path, models: Iterable[Model]) -> Iterator[Callable[[Step], None]]:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        writer = _Writer(stream, [model.has_entity for model in models])
        yield writer.add
        writer.flush()


class _Writer:
    def __init__(self, stream: IO[bytes], has_repeats: list[bool]) -> None:
        self._stream, self._has_repeats = stream, has_repeats
        self._ids: list[bytes] = []
        self._outcomes: list[list[Outcome]] = []
        self._has_header = False

    def add(self, step: Step) -> None:
        ids = step.batch.ids.tolist()
        for row in np.flatnonzero(~_IS_PLAIN_START[id_bytes(step.batch.ids)[:, 0]]).tolist():
            ids[row] = as_text_cell(ids[row].decode()).encode()
        self._ids += ids
        self._outcomes.append(step.outcomes)
        if len(self._ids) >= _RECORDS_A_WRITE:
            self.flush()

    def flush(self) -> None:
        if not self._ids:
            return
        columns: dict[str, object] = {"id": pl.Series(self._ids, dtype=pl.Binary).cast(pl.String)}
        for number, outcomes in enumerate(zip(*self._outcomes, strict=True), 1):
            suffix = f"_{number}" if number > 1 else ""
            columns[f"score{suffix}"] = np.concatenate([each.scores for each in outcomes])
            columns[f"alert{suffix}"] = np.concatenate([each.alerts for each in outcomes]).view(np.uint8)
            if self._has_repeats[number - 1]:
                columns[f"repeat{suffix}"] = np.concatenate([each.repeats for each in outcomes]).view(
                    np.uint8
                )
        pl.DataFrame(columns).write_csv(self._stream, include_header=not self._has_header)
        self._ids, self._outcomes, self._has_header = [], [], True
