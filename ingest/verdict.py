"""What an analyst says about a record."""

from enum import StrEnum
from typing import NamedTuple

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.jit import Bytes

DEFAULT_LABEL_DELAY_MS = 5 * DAY_MS


class Finding(StrEnum):
    CASE = "case"
    CLEARED = "cleared"
    WITHDRAWN = "withdrawn"


class Verdict(NamedTuple):
    """A label joined with its record. A withdrawal needs no record: its codes may be None."""

    id: str
    finding: Finding
    case_type: str  # a code such as N9 or 10.4, or "" when none was given
    labelled_at_ms: int
    time_ms: int  # the record's own time
    codes: Bytes | None
