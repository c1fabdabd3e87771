"""What the user says about a table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.ingest.tables.table import Table


@dataclass(frozen=True)
class Choices:
    """What the user says about the table. The rest is inferred."""

    id_column: str | None = None
    time_column: str | None = None
    time_unit_ms: int | None = None
    label_column: str | None = None
    positive: Sequence[str] = ()  # the labels of a case
    ignored: Sequence[str] = ()
    numeric: Sequence[str] = ()
    nominal: Sequence[str] = ()
    ordinal: Mapping[str, Sequence[str]] = field(default_factory=dict)
    bounds: Range = field(default_factory=Range)
    seed: int = 0
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    entities: Sequence[str] = ()
    amount: str | None = None
    carry: Sequence[str] = ()
    zone: str = "UTC"

    @property
    def named_columns(self) -> list[str]:
        roles = filter(None, (self.id_column, self.time_column, self.label_column))
        return [
            *roles,
            *dict.fromkeys(self.entities),
            *dict.fromkeys(self.ignored),
            *dict.fromkeys(self.numeric),
            *dict.fromkeys(self.nominal),
            *self.ordinal,
        ]


def as_in_table(choices: Choices, table: Table) -> Choices:
    """The same choices, with each column spelled as in the header."""
    named = list(map(table.require, choices.named_columns))
    for name in named:
        if named.count(name) > 1:
            raise InputError(f"{table.path}: column {name!r} is given two roles")
    if choices.positive and not choices.label_column:
        raise InputError("--positive needs --label")
    if choices.time_unit_ms is not None and not choices.time_column:
        raise InputError("--time-unit needs --time")
    if choices.entities and not choices.time_column:
        raise InputError("--entity needs --time, since a history is of earlier events")
    entities = list(dict.fromkeys(map(table.require, choices.entities)))
    amount = choices.amount and table.require(choices.amount)
    if amount in named and amount not in map(table.require, choices.numeric):
        raise InputError(f"{table.path}: column {amount!r} is given two roles")
    carry = list(dict.fromkeys(map(table.require, choices.carry)))
    if choices.label_column and table.require(choices.label_column) in carry:
        raise InputError("--carry cannot name the label: a live event has none yet")
    shown_anyway = [
        *entities,
        amount,
        *map(table.find, filter(None, (choices.id_column, choices.time_column))),
    ]
    return replace(
        choices,
        entities=entities,
        amount=amount,
        carry=[name for name in carry if name not in shown_anyway],
        id_column=choices.id_column and table.require(choices.id_column),
        time_column=choices.time_column and table.require(choices.time_column),
        label_column=choices.label_column and table.require(choices.label_column),
        positive=[choices.positive] if isinstance(choices.positive, str) else choices.positive or (),
        ignored=list(map(table.require, choices.ignored)),
        numeric=list(map(table.require, choices.numeric)),
        nominal=list(map(table.require, choices.nominal)),
        ordinal={table.require(name): order for name, order in choices.ordinal.items()},
    )
