"""How a table writes numbers and dates. Importing this does not load polars."""

import re
from dataclasses import dataclass, field

from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark


@dataclass(frozen=True)
class Spelling:
    """What a recipe's own table showed. It settles the cells of another that have two readings."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    decimal_by_column: dict[str, DecimalMark] = field(default_factory=dict)
    date_order_by_column: dict[str, DateOrder] = field(default_factory=dict)
    # Recipes of format 1 keep their codes, so for them 32-bit floats keep their stray digits,
    # and only bare numbers show the decimal mark, which is one for the whole table.
    is_format_1: bool = False

    def decimal_of(self, column: str) -> DecimalMark | None:
        return self.decimal_by_column.get(column, self.decimal)

    def date_order_of(self, column: str, cell: str) -> DateOrder | None:
        """Dates with dots do not follow those with slashes: they have the day first nearly everywhere."""
        return self.date_order_by_column.get(column, None if re.match(r"\d+\.", cell) else self.date_order)
