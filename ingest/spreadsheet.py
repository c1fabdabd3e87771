"""Keep users' text from being run as a formula when a CSV file is opened in a spreadsheet."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. `from_text_cell` undoes it exactly."""
    return f"'{text}" if _needs_guard(text) else text


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell


def _needs_guard(text: str) -> bool:
    return text.lstrip("' ").startswith(_FORMULA_STARTS)
