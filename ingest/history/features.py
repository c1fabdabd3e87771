"""The derived features: their identifiers, which rules use, and how an analyst would say them."""

import math
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from ccrwatch.ingest.history.clock import DAY_S, HOUR_S

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Measure(IntEnum):
    """What is known of each entity. Its name, in lower case, ends a feature's identifier."""

    COUNT_10M = 0
    COUNT_1H = auto()
    COUNT_1D = auto()
    COUNT_7D = auto()
    COUNT_30D = auto()
    SINCE_LAST = auto()
    CASES_1D = auto()
    CASES_7D = auto()
    CASES_30D = auto()
    CASE_RATE_7D = auto()
    CASE_RATE_30D = auto()
    SINCE_FIRST_CASE = auto()
    SINCE_LAST_CASE = auto()
    # The rest need an amount.
    SUM_1H = auto()
    SUM_1D = auto()
    MEAN_1H = auto()
    MEAN_1D = auto()
    LAST_AMOUNT = auto()
    OVER_USUAL = auto()
    DEVIATION = auto()
    MEAN_OVER_USUAL = auto()
    EXCESS_1D = auto()
    EXCESS_7D = auto()
    CASE_AMOUNT = auto()
    OVER_CASE_AMOUNT = auto()


MEASURES_WITHOUT_AMOUNT = int(Measure.SUM_1H)


class Wording(NamedTuple):
    """In these, {entity} and {partner} are columns, {value} is the value, and {s} makes a plural."""

    unit: str  # count, amount, number, share, seconds, hour or weekday
    title: str
    phrase: str
    if_missing: str = "no {entity}"


def _count(when: str) -> Wording:
    return Wording(
        "count",
        f"events of this {{entity}} {when}",
        f"{{value}} earlier event{{s}} of this {{entity}} {when}",
    )


def _cases(when: str) -> Wording:
    what = f"for this {{entity}} {when}"
    return Wording("count", f"confirmed cases {what}", f"{{value}} confirmed case{{s}} {what}")


def _case_rate(when: str) -> Wording:
    what = f"this {{entity}}'s events {when}"
    return Wording("share", f"confirmed cases among {what}", f"confirmed cases make {{value}} of {what}")


def _sum(when: str) -> Wording:
    return Wording(
        "amount", f"this {{entity}}'s total {when}", f"a total of {{value}} for this {{entity}} {when}"
    )


def _named(unit: str, title: str, if_missing: str, ending: str = "") -> Wording:
    return Wording(unit, title, f"{title} was {{value}}{ending}", if_missing)


def _since(what: str, if_missing: str) -> Wording:
    return Wording("seconds", f"time since {what}", f"{{value}} since {what}", if_missing)


_NO_EVENT, _NO_CASE = "no earlier event of this {entity}", "no confirmed case for this {entity}"
_NO_AMOUNT, _NO_USUAL = "no earlier amount for this {entity}", "no usual amount to compare for this {entity}"

WORDINGS = {
    Measure.COUNT_10M: _count("in the last minutes"),
    Measure.COUNT_1H: _count("in about an hour"),
    Measure.COUNT_1D: _count("in about a day"),
    Measure.COUNT_7D: _count("in about a week"),
    Measure.COUNT_30D: _count("in about a month"),
    Measure.SINCE_LAST: _since("this {entity}'s last event", _NO_EVENT),
    Measure.CASES_1D: _cases("in about a day"),
    Measure.CASES_7D: _cases("lately"),
    Measure.CASES_30D: _cases("in about a month"),
    Measure.CASE_RATE_7D: _case_rate("lately"),
    Measure.CASE_RATE_30D: _case_rate("in about a month"),
    Measure.SINCE_FIRST_CASE: _since("this {entity}'s first confirmed case", _NO_CASE),
    Measure.SINCE_LAST_CASE: _since("this {entity}'s latest confirmed case", _NO_CASE),
    Measure.SUM_1H: _sum("in about an hour"),
    Measure.SUM_1D: _sum("in about a day"),
    Measure.MEAN_1H: _named("amount", "this {entity}'s mean amount in its latest hour", _NO_AMOUNT),
    Measure.MEAN_1D: _named("amount", "this {entity}'s mean amount in its latest day", _NO_AMOUNT),
    Measure.LAST_AMOUNT: _named("amount", "this {entity}'s previous amount", _NO_AMOUNT),
    Measure.OVER_USUAL: Wording(
        "number",
        "amount over this {entity}'s usual",
        "{amount} {value} times this {entity}'s usual",
        _NO_USUAL,
    ),
    Measure.DEVIATION: Wording(
        "number",
        "standard deviations from this {entity}'s usual amount",
        "{amount} {size} standard deviation{s} {side} this {entity}'s usual",
        _NO_USUAL,
    ),
    Measure.MEAN_OVER_USUAL: Wording(
        "number",
        "this {entity}'s recent amounts over its usual",
        "this {entity}'s recent amounts were {value} times its usual",
        _NO_AMOUNT,
    ),
    Measure.EXCESS_1D: Wording(
        "count",
        "this {entity}'s unusual spending in about a day",
        "large payments of this {entity} ran {value} usual amount{s} over in about a day",
    ),
    Measure.EXCESS_7D: Wording(
        "count",
        "this {entity}'s unusual spending in about a week",
        "large payments of this {entity} ran {value} usual amount{s} over in about a week",
    ),
    Measure.CASE_AMOUNT: _named("amount", "the amount of this {entity}'s latest confirmed case", _NO_CASE),
    Measure.OVER_CASE_AMOUNT: Wording(
        "number",
        "amount over this {entity}'s latest confirmed case",
        "{amount} {value} times this {entity}'s latest confirmed case",
        "no confirmed case to compare for this {entity}",
    ),
}
HOUR = Wording("hour", "hour of the day", "between {value}")
WEEKDAY = Wording("weekday", "day of the week", "on a {value}")
MEETINGS = Wording(
    "count",
    "events of this {entity} with this {partner}",
    "{value} earlier event{s} of this {entity} with this {partner} in about a month",
    "no {entity} or no {partner}",
)
NEW_PARTNERS = Wording(
    "count",
    "new {partner} values for this {entity} in about a day",
    "this {entity} met a new {partner} {value} time{s} in about a day",
    "no {entity} or no {partner}",
)


@dataclass(frozen=True)
class Feature:
    """One derived feature. Its values are NaN where there is nothing to tell, such as for an empty cell.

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
        return self.wording.phrase.format(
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
