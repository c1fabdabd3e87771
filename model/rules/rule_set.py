"""Compiled rules, which travel in a model and decide on batches of records."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.jit import Flags, Floats, Ints, Keys, kernel
from ccrwatch.model.rules import program

NO_RULE = -1
SCORE = "score"
PROBE = "probe"

Kind = Literal["number", "text"]
HashTexts = Callable[[Sequence[str]], Keys]


class Decisions(NamedTuple):
    rule: Ints  # for each record, the place in `RuleSet.names` of the rule that decides it, or NO_RULE
    always: Flags  # the records that an `always` rule hits
    never: Flags  # those that a `never` rule hits, which wins
    hits: Flags  # a row for each rule: where its condition is true, whether or not it decides


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Made by `compiler.compile_rules`. It holds no condition's text, and text values only as hashes.

    A `never` rule wins over an `always` rule, and then the earlier in the file. A comparison with an empty
    cell is unknown, as in SQL, and a rule hits only where its condition is true.
    """

    names: list[str]  # in file order
    is_never: Flags
    number_columns: list[str]  # what `decide` needs, with SCORE among them if a rule uses it
    text_columns: list[str]
    empty_hash: int
    probe_hash: int  # of PROBE, which tells one way of hashing from another
    steps: Ints
    constants: Floats
    lists: list[Keys]
    results: Ints  # each rule's last step

    def decide(self, records: int, numbers: Mapping[str, Floats], texts: Mapping[str, Keys]) -> Decisions:
        """`numbers` are NaN where empty. `texts` are hashed as at compile time, an empty cell as "" is.

        Columns that no rule uses may be there too. Each record's result depends on that record alone.
        """
        number_rows = np.empty((len(self.number_columns), records))
        text_rows = np.empty((len(self.text_columns), records), np.uint64)
        for row, name in enumerate(self.number_columns):
            number_rows[row] = numbers[name]
        for row, name in enumerate(self.text_columns):
            text_rows[row] = texts[name]
        hits, empty = np.empty((len(self.names), records), np.bool_), np.uint64(self.empty_hash)
        program.run(self._plan, self.constants, self._index, number_rows, text_rows, empty, hits)
        return Decisions(*_winners(hits, self.is_never), hits)

    @property
    def reads_columns(self) -> bool:
        """Any but the score."""
        return bool(self.text_columns or set(self.number_columns) - {SCORE})

    def fits(self, columns: Mapping[str, Kind], hash_texts: HashTexts) -> bool:
        """Whether it can decide on these columns, hashed in this way."""
        return (
            all(name == SCORE or columns.get(name) == "number" for name in self.number_columns)
            and all(columns.get(name) == "text" for name in self.text_columns)
            and (not self.text_columns or int(hash_texts([PROBE])[0]) == self.probe_hash)
        )

    def state(self) -> dict[str, Any]:
        """Plain values and arrays, for `envelope.seal`."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> RuleSet:
        try:
            rules = RuleSet(**state)
            if rules._is_sound():
                return rules
        except (TypeError, ValueError, LookupError, AttributeError):
            pass
        raise InputError("the model's rules are damaged, or come from a later ccrwatch")

    @cached_property
    def _index(self) -> program.Lists:
        return program.index_lists(self.lists)

    @cached_property
    def _plan(self) -> Ints:
        return program.plan(self.steps, self.results)

    def _is_sound(self) -> bool:
        """The kernel checks no bounds, so a stored program is checked here."""
        arrays = [(self.is_never, bool, 1), (self.steps, np.int64, 2), (self.constants, np.float64, 1)]
        arrays += [(self.results, np.int64, 1), *((each, np.uint64, 1) for each in self.lists)]
        counts = {
            None: 1,
            "constants": len(self.constants),
            "numbers": len(self.number_columns),
            "texts": len(self.text_columns),
            "lists": len(self.lists),
        }
        return (
            all(array.dtype == dtype and array.ndim == axes for array, dtype, axes in arrays)
            and all(isinstance(name, str) for name in self.names + self.number_columns + self.text_columns)
            and len(self.names) == len(self.is_never) == len(self.results) < 2**14
            and 0 <= self.empty_hash < 2**64
            and all(0 <= result < len(self.steps) for result in self.results)
            and all((each[1:] > each[:-1]).all() for each in self.lists)
            and all(
                0 <= operand < (step if counted == "steps" else counts[counted])
                for step, (operation, *operands) in enumerate(self.steps.tolist())
                for operand, counted in zip(operands, program.OPERANDS[operation], strict=True)
            )
        )


@kernel
def _winners(hits: Flags, is_never: Flags) -> tuple[Ints, Flags, Flags]:
    """The strongest hit wins. Strength falls along the `never` rules, and then along the others."""
    count, records = hits.shape
    strongest, always = np.zeros(records, np.uint16), np.zeros(records, np.bool_)
    for rule in range(count):
        hit, strength = hits[rule].view(np.uint8), np.uint16(count * (1 + is_never[rule]) - rule)
        for row in range(records):
            strongest[row] = max(strongest[row], np.uint16(hit[row] * strength))
        if not is_never[rule]:
            for row in range(records):
                always[row] |= hits[rule, row]
    winners, never = np.empty(records, np.int64), strongest > count
    for row in range(records):
        winners[row] = count * (1 + never[row]) - strongest[row] if strongest[row] else NO_RULE
    return winners, always, never
