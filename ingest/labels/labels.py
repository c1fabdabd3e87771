"""Labels by id, and how they join records."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.batch import Batch, id_keys
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Bytes, Flags, Keys
from ccrwatch.ingest.privacy import mask_cards, quoted
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.verdict import Finding, Verdict

NOT_A_CASE = "O0"
MAX_CASE_TYPE_CHARACTERS = 16
CASE_TYPE_FORM = (
    f"a code of up to {MAX_CASE_TYPE_CHARACTERS} letters, digits, '.', '_' and '-', such as N9 or 10.4"
)

_ENDING = 0xFFFF  # of a key
_CASE_TYPE = re.compile(f"[A-Z0-9][A-Z0-9._-]{{0,{MAX_CASE_TYPE_CHARACTERS - 1}}}")


class Label(NamedTuple):
    id: str
    finding: Finding = Finding.CASE
    case_type: str = ""
    labelled_at_ms: int | None = None  # None: the record's time plus the label delay


class LabelColumns(NamedTuple):
    """What a file of another's making, such as of chargebacks, calls the columns of a labels table."""

    id: str | None = None
    time: str | None = None  # when each label was given
    case_type: str | None = None
    date_order: DateOrder | None = None


def is_case_type(text: str) -> bool:
    return bool(_CASE_TYPE.fullmatch(text)) and mask_cards(text) == text


def parse_case_type(text: str) -> str:
    case_type = text.strip().upper()
    if case_type and not is_case_type(case_type):
        raise InputError(f"case type {quoted(text)} is not {CASE_TYPE_FORM}")
    return case_type


def parse_confirmed_type(text: str) -> str:
    """The type of a record that is said to be a case."""
    if (case_type := parse_case_type(text)) == NOT_A_CASE:
        raise InputError(f"{NOT_A_CASE} means not a case; to say that a record was reviewed, clear it")
    return case_type


def label_verdicts(
    labels: Iterable[Label], record_id: str, time_ms: int, codes: Bytes | None, label_delay_ms: int
) -> list[Verdict]:
    """For one record's labels, in order of arrival."""
    arrivals = [
        (time_ms + label_delay_ms if label.labelled_at_ms is None else label.labelled_at_ms, label)
        for label in labels
    ]
    return [
        Verdict(record_id, label.finding, label.case_type, max(arrival_ms, time_ms), time_ms, codes)
        for arrival_ms, label in sorted(arrivals, key=lambda arrival: arrival[0])
    ]


@dataclass(frozen=True)
class Labels:
    by_id: dict[str, list[Label]] = field(default_factory=dict)  # in file order
    case_records: Batch | None = None  # from case files: in time order, once per id
    recipe: str | None = None  # of the case files
    case_files: tuple[Path, ...] = ()

    def verdicts(self, batch: Batch, label_delay_ms: int) -> list[tuple[int, Verdict]]:
        """A row and a verdict for every label on these records: by row, and then in order of arrival."""
        if not self.by_id:
            return []
        ids = batch.ids
        if (has_point := np.strings.endswith(ids, b".0")).any():  # a table's reader takes 10.0 for 10
            ids = np.where(has_point & ~self._holds(ids), np.char.rpartition(ids, b".")[:, 0], ids)
        found = []
        for row in np.flatnonzero(self._holds(ids)).tolist():
            own, record_id = self.by_id.get(ids[row].decode(), ()), batch.ids[row].decode()
            record = record_id, int(batch.times_ms[row]), batch.codes[row].copy()
            found += [(row, verdict) for verdict in label_verdicts(own, *record, label_delay_ms)]
        return found

    def _holds(self, ids: NDArray[np.bytes_]) -> Flags:
        keys = id_keys(ids)
        is_held: Flags = self._has_ending.take(keys.view(np.int64) & _ENDING)  # spares most keys the search
        keys = keys[is_held]
        is_held[is_held] = self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys
        return is_held

    @cached_property
    def _has_ending(self) -> Flags:
        return np.bincount(self._keys.view(np.int64) & _ENDING, minlength=_ENDING + 1) > 0

    @cached_property
    def _keys(self) -> Keys:
        return np.sort(id_keys(np.array([each.encode() for each in self.by_id], np.bytes_)))
