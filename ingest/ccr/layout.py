"""The widths and meanings of a .ccr file's parts."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from ccrwatch.ingest.ccr.stamps import DEFAULT_FORMAT, EPOCH_UNITS_MS, check_format, usual_format
from ccrwatch.ingest.errors import InputError

MARKER = b"DATA"
HEADER_BYTES = 256
MAX_HEADER_BYTES = 1 << 20
MAX_ID_BYTES = 255
MAX_TIME_BYTES = 64
MAX_SLOTS = 65_535
MAX_TERMINATOR_BYTES = 16
MAX_RECIPE_CHARACTERS = 200
MAX_LAYOUT_FILE_BYTES = 1 << 16

_RANGES = {
    "header_bytes": (0, MAX_HEADER_BYTES),
    "id_bytes": (1, MAX_ID_BYTES),
    "time_bytes": (1, MAX_TIME_BYTES),
    "slots": (1, MAX_SLOTS),
}


@dataclass(frozen=True)
class Layout:
    header_bytes: int = HEADER_BYTES
    id_bytes: int = 36
    time_bytes: int = len(DEFAULT_FORMAT)
    time_format: str = DEFAULT_FORMAT
    zone: str = "UTC"
    slots: int = 10_000
    terminator: str = ""  # what follows each record in a file, such as "\r\n"
    recipe: str = "unnamed"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _RANGES:
                low, high = _RANGES[name]
                if type(value) is not int or not low <= value <= high:
                    raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
            elif not isinstance(value, str):
                raise InputError(f"{name} must be text in quotes, not {value!r}")
        check_format(self.time_format, self.time_bytes)
        if not self.terminator.isascii() or len(self.terminator) > MAX_TERMINATOR_BYTES:
            raise InputError(f"terminator must be at most {MAX_TERMINATOR_BYTES} ASCII characters")
        if not self.recipe.isprintable() or not 0 < len(self.recipe) <= MAX_RECIPE_CHARACTERS:
            raise InputError(f"recipe must be a name of 1 to {MAX_RECIPE_CHARACTERS} printable characters")
        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise InputError(f"zone {self.zone!r} is not a time zone such as Europe/Amsterdam") from None

    @property
    def prefix_bytes(self) -> int:
        """What comes before the slots: id, timestamp and marker."""
        return self.id_bytes + self.time_bytes + len(MARKER)

    @property
    def record_bytes(self) -> int:
        """From one record to the next in a file, terminator included."""
        return self.prefix_bytes + self.slots + len(self.terminator)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_toml(self) -> str:
        return "".join(
            f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in vars(self).items()
        )

    @staticmethod
    def from_dict(settings: Mapping[str, Any]) -> Layout:
        """Settings left out have their defaults; the time's width and format follow from each other."""
        known = Layout.__dataclass_fields__
        for name in settings:
            if name not in known:
                raise InputError(f"a layout has no setting {name!r}; it has {', '.join(known)}")
        time_format, time_bytes = settings.get("time_format"), settings.get("time_bytes")
        implied: dict[str, Any] = {}
        if isinstance(time_format, str) and time_format not in EPOCH_UNITS_MS:
            implied["time_bytes"] = len(time_format)
        if isinstance(time_bytes, int):
            implied["time_format"] = usual_format(time_bytes)
        return Layout(**{**implied, **settings})


def read_layout(path: Path | str) -> Layout:
    with Path(path).open("rb") as stream:
        content = stream.read(MAX_LAYOUT_FILE_BYTES + 1)
    if len(content) > MAX_LAYOUT_FILE_BYTES:
        raise InputError(f"{path}: too large to be a layout file (over {MAX_LAYOUT_FILE_BYTES:,} bytes)")
    try:
        return Layout.from_dict(tomllib.loads(content.decode("utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a TOML layout file: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
