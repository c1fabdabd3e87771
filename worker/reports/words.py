"""Numbers as the terminal and the page show them."""

from ccrwatch.model.evaluation.intervals import Estimate

NOTHING = "–"


def amount(number: float) -> str:
    """Whole from 100, and with three digits below that."""
    return (
        f"{number:,.0f}"
        if number >= 100
        else f"{number:.3g}"
        if number >= 0.001 or not number
        else f"{number:.5f}"
    )


def money(total: float | None) -> str:
    """In the amounts' own unit, which no table names."""
    return NOTHING if total is None else f"{total:,.{0 if abs(total) >= 1000 or total % 1 == 0 else 2}f}"


def duration(seconds: float) -> str:
    """In the largest unit of which there are two."""
    for unit, length_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:,.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float | None) -> str:
    """With enough digits to tell it from 0% and from 100%."""
    if share is None:
        return NOTHING
    gap = min(share, 10 * (1 - share))
    decimals = 1 if gap >= 0.01 else 2 if gap >= 0.001 else 4 if gap > 0 else 0
    return f"{share:.{decimals}%}"


def share_of(estimate: Estimate | None) -> str:
    return percent(estimate["value"]) if estimate else NOTHING


def share_interval(estimate: Estimate | None) -> str:
    return f"{percent(estimate['low'])} to {percent(estimate['high'])}" if estimate else ""


def area_of(estimate: Estimate | None) -> str:
    return f"{estimate['value']:.4f}" if estimate else NOTHING


def area_interval(estimate: Estimate | None) -> str:
    return f"{estimate['low']:.3f} to {estimate['high']:.3f}" if estimate else ""


def score(value: float) -> str:
    return f"{value:.3g}" if value < 0.999 else f"{value:.5f}"


def minute(time: str) -> str:
    """From ISO 8601."""
    day, _, clock = time.partition("T")
    return f"{day} {clock[:5]}"
