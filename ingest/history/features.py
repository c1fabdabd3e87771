"""The derived features: their identifiers, which rules use, and how an analyst would say them."""

import math
from dataclasses import dataclass

from ccrwatch.ingest.history.clock import DAY_S, HOUR_S
from ccrwatch.ingest.history.measures import Wording

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class Feature:
    """One derived feature. Its values are NaN where there is nothing to tell, such as for an empty cell.

    >>> from ccrwatch.ingest.history.measures import WORDINGS, Measure
    >>> Feature("card_over_usual", WORDINGS[Measure.OVER_USUAL], "card").say(9.02, amount=480)
    "amount 480, 9 times this card's usual"
    """

    id: str  # letters, digits and underscores, such as card_count_1h
    wording: Wording
    entity: str = ""
    partner: str = ""

    @property
    def unit(self) -> str:
        """`hour` is 0 to 23, `weekday` is 0 for Monday to 6, and a `share` is a fraction."""
        return self.wording.unit

    @property
    def title(self) -> str:
        """What it is, with no value: "confirmed cases for this terminal lately"."""
        return self.wording.title.format(entity=self.entity, partner=self.partner)

    def say(self, value: float, amount: float = math.nan) -> str:
        """A reason. Give the event's own amount if it is known: comparisons with it then name it."""
        if not math.isfinite(value):
            return self.wording.if_missing.format(entity=self.entity, partner=self.partner)
        shown = self.show(value)
        phrase = self.wording.if_zero if shown == "0" and self.wording.if_zero else self.wording.phrase
        return phrase.format(
            entity=self.entity,
            partner=self.partner,
            value=shown,
            size=shown.lstrip("-"),
            side="below" if value < 0 else "above",
            s="" if shown.lstrip("-") == "1" else "s",
            amount=f"amount {_amount(amount)}," if math.isfinite(amount) else "amount",
        )

    def show(self, value: float) -> str:
        """A finite value alone, in its unit: "3", "12%", "5 minutes"."""
        match self.unit:
            case "hour":
                return f"{int(value):02d}:00 and {int(value):02d}:59"
            case "weekday":
                return WEEKDAYS[int(value) % 7]
            case "seconds":
                return _duration(value)
            case "share":
                return f"{_number(round(100 * value, 2))}%"
            case "amount":
                return _amount(value)
            case "count":
                return _number(round(value, 1) if value < 0.95 else round(value))
        return _number(value)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _amount(value: float) -> str:
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:,.2f}".removesuffix(".00")


def _duration(seconds: float) -> str:
    units = (("day", DAY_S), ("hour", HOUR_S), ("minute", 60))
    name, length_s = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    count = round(seconds / length_s)
    return f"{count:,} {name}{'' if count == 1 else 's'}"
