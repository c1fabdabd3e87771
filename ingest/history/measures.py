"""What a history measures, and how an analyst would say each measure."""

from enum import IntEnum, auto
from typing import NamedTuple


class Measure(IntEnum):
    """What is known of each entity. Its name, in lower case, ends a feature's identifier."""

    COUNT_10M = 0
    COUNT_1H = auto()
    COUNT_1D = auto()
    COUNT_7D = auto()
    COUNT_30D = auto()
    SINCE_LAST = auto()
    HOUR_MATCH = auto()
    ODD_HOURS_1D = auto()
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
    OVER_LAST = auto()
    OVER_USUAL = auto()
    DEVIATION = auto()
    DEVIATIONS_1D = auto()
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
    if_zero: str = ""  # where a 0 in the phrase would read badly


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
    Measure.HOUR_MATCH: Wording(
        "number",
        "how usual the time of day is for this {entity}",
        "the time of day scores {value} for this {entity}, from -1 (unusual) to 1 (usual)",
    ),
    Measure.ODD_HOURS_1D: Wording(
        "count",
        "this {entity}'s activity at unusual hours in about a day",
        "about {value} event{s} at hours unusual for this {entity}, in about a day",
        if_zero="nothing else at hours unusual for this {entity}, in about a day",
    ),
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
    Measure.OVER_LAST: Wording(
        "number",
        "amount over this {entity}'s previous one",
        "{amount} {value} times this {entity}'s previous one",
        _NO_AMOUNT,
    ),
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
    Measure.DEVIATIONS_1D: Wording(
        "count",
        "this {entity}'s high amounts in about a day",
        "recent amounts were high for this {entity}, by {value} standard deviation{s} in all",
        if_zero="no recent amount was high for this {entity}",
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
        "unusual spending of {value} times this {entity}'s usual amount, in about a day",
        if_zero="no unusual spending by this {entity} in about a day",
    ),
    Measure.EXCESS_7D: Wording(
        "count",
        "this {entity}'s unusual spending in about a week",
        "unusual spending of {value} times this {entity}'s usual amount, in about a week",
        if_zero="no unusual spending by this {entity} in about a week",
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
    "this {entity} is new to this {partner}, or was last there long ago",
)
NEW_PARTNERS = Wording(
    "count",
    "new {partner} values for this {entity} in about a day",
    "this {entity} met a new {partner} {value} time{s} in about a day",
    "no {entity} or no {partner}",
)
PARTNER_MISFIT = Wording(
    "number",
    "how ill this {entity}'s amounts fit their {partner} in about a day",
    "this {entity}'s recent amounts were off their {partner}'s usual by {value} (1 is normal)",
    "no {entity} or no {partner}",
)
PARTNER_EXCESS = Wording(
    "count",
    "this {entity}'s spending beyond each {partner}'s usual in about a day",
    "recent payments of this {entity} passed their {partner}'s usual by {value} times that amount",
    "no {entity} or no {partner}",
    "no recent payment of this {entity} was large for its {partner}",
)
