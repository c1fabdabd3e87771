"""The TOML text of a rules file, and the line on which each part of it stands."""

import re
import tomllib
from bisect import bisect_left
from contextlib import suppress
from typing import Any, NamedTuple

from ccrwatch.ingest.errors import InputError

MAX_FILE_BYTES = 256 * 2**10
MAX_RULES = 500
MAX_NAME_CHARACTERS = 80
ACTIONS = ("always", "never")

Key = tuple[str | int, ...]  # the way to a value, such as ("rule", 0, "name")


class Rule(NamedTuple):
    name: str
    action: str
    condition: str


class ListSource(NamedTuple):
    file: str
    column: str | None = None


class RuleFile:
    """`source` names the text in errors. The caller reads the files that `lists` names."""

    def __init__(self, text: str, source: str) -> None:
        self._source, self._lines = source, text.replace("\r\n", "\n").split("\n")
        if len(text) > MAX_FILE_BYTES:
            raise InputError(f"{source}: over the limit of {MAX_FILE_BYTES >> 10} KiB; keep lists in files")
        try:
            content = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}: not TOML: {error}") from None
        for key, value in content.items():
            if not isinstance(value, {"rule": list, "lists": dict}.get(key, ())):
                raise self.error((key,), f"expected [[rule]] or [lists], and found {key!r}")
        self.lists = {name: self._list(name, entry) for name, entry in content.get("lists", {}).items()}
        self.rules: list[Rule] = []
        for place, entry in enumerate(content.get("rule", [])):
            self.rules.append(self._rule(("rule", place), entry))

    def error(self, key: Key, cause: str, lines_from_end: int | None = None) -> InputError:
        """Names the line on which the key's value starts, or one counted back from where it ends."""
        ends = self._statement_ends()
        index = bisect_left(ends, True, key=lambda end: _holds("\n".join(self._lines[:end]), key))
        first = ends[index - 1] + 1 if index else 1
        line = first if lines_from_end is None else max(first, ends[index] - lines_from_end)
        return InputError(f"{self._source}: line {line}: {cause}")

    def _rule(self, key: Key, entry: Any) -> Rule:
        if len(self.rules) == MAX_RULES:
            raise self.error(key, f"over the limit of {MAX_RULES} rules")
        shape = "a rule has a `name`, and either `always` or `never` with its condition in quotes"
        if not isinstance(entry, dict):
            raise self.error(key, shape)
        for field, value in entry.items():
            if field not in ("name", *ACTIONS) or not isinstance(value, str):
                raise self.error((*key, field), f"{field!r} does not fit: {shape}")
        actions = [action for action in ACTIONS if action in entry]
        if "name" not in entry or len(actions) != 1:
            raise self.error(key, shape)
        name = entry["name"].strip()
        if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
            raise self.error((*key, "name"), f"a name is 1 to {MAX_NAME_CHARACTERS} characters on one line")
        if any(rule.name == name for rule in self.rules):
            raise self.error((*key, "name"), f"an earlier rule is also named {name!r}")
        return Rule(name, actions[0], entry[actions[0]])

    def _list(self, name: str, entry: Any) -> ListSource:
        fields = entry if isinstance(entry, dict) else {"file": entry}
        is_text = all(isinstance(value, str) and value.isprintable() for value in fields.values())
        if not is_text or set(fields) - {"column"} != {"file"}:
            shape = '"cards.txt" or { file = "cards.csv", column = "card" }'
            raise self.error(("lists", name), f"the list {name!r} must be a file, as in {shape}")
        return ListSource(**fields)

    def _statement_ends(self) -> list[int]:
        """tomllib keeps no positions. A statement ends on the first line with which it parses by itself."""
        ends = [0]
        for number, line in enumerate(self._lines, 1):
            if number == ends[-1] + 1 or re.search(r"'''|\"\"\"|[\]}]\s*(#|$)", line):
                with suppress(ValueError):
                    tomllib.loads("\n".join(self._lines[ends[-1] : number]))
                    ends.append(number)
        return ends[1:]


def _holds(text: str, key: Key) -> bool:
    value: Any = tomllib.loads(text)
    try:
        for part in key:
            value = value[part]
    except LookupError:
        return False
    return True
