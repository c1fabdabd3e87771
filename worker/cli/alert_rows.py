"""An alert as a row, for `alerts` and `show`."""

from collections.abc import Sequence

from ccrwatch.ingest.times import format_time
from ccrwatch.worker.admin.alerts import COLUMNS, flat_row
from ccrwatch.worker.cli.tables import Row
from ccrwatch.worker.kafka.messages.events import Event

_REASONS_IN_A_TABLE = 3
_ONLY_IF_FILLED = ("repeat of", "rule", "verdict", "context")


def alert_columns(output_format: str, rows: Sequence[Row] | None = None, is_top: bool = False) -> list[str]:
    if output_format != "table":
        return list(COLUMNS)
    filled = [name for name in _ONLY_IF_FILLED if rows is None or any(row[name] for row in rows)]
    return ["time", "id", "score", *["alert"] * is_top, *filled, "reasons"]


def alert_row(event: Event, output_format: str) -> Row:
    if output_format == "json":
        return event
    row = flat_row(event, _REASONS_IN_A_TABLE if output_format == "table" else None)
    row |= {name: format_time(event[name]) for name in ("time", "given_at") if name in event}
    if output_format == "table":
        row |= {"verdict": verdict_in_words(event), "repeat of": row["review"] if row["repeat"] else None}
    return row


def verdict_in_words(fields: Event) -> str | None:
    if "verdict" not in fields:
        return None
    words = [fields["verdict"], fields["case_type"], fields["by"] and f"by {fields['by']}"]
    return " ".join([*filter(None, words), "at", format_time(fields["given_at"] // 1000 * 1000)])
