"""Alerts, verdicts and failures in an analyst's words."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from confluent_kafka import KafkaException

from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict, Review
from ccrwatch.worker.kafka.messages.events import Event
from ccrwatch.worker.kafka.recipes import Recipes
from ccrwatch.worker.reports import words

_FINDINGS = {Finding.CASE: "fraud", Finding.CLEARED: "genuine", Finding.WITHDRAWN: "undone"}
_EPOCH = datetime.fromtimestamp(0, UTC)


class Reason(NamedTuple):
    text: str
    contribution: float  # to the logit


class Shown(NamedTuple):
    context: dict[str, str]  # without the amount
    entity: str  # the first entity's column, or ""
    title: str  # that entity's value, or else the id
    others: list[str]  # the context's other values
    reasons: list[Reason]
    model: str


def shown(alert: Alert, recipes: Recipes) -> Shown:
    event, form = alert.event, recipes.forms.get(alert.recipe)
    recipe = form.recipe if form else None
    amount = None if alert.amount is None else recipe.amount if recipe else "amount"
    context = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for name, value in (event.get("context") or {}).items()
        if name != amount and value not in (None, "")
    }
    entity = next((name for name in (recipe.entities[:1] if recipe else ()) if name in context), "")
    others = [value for name, value in context.items() if name != entity]
    title = f"{entity} {context[entity]}" if entity else alert.id
    return Shown(context, entity, title, others, reasons_of(event, recipe), event.get("model", ""))


def reasons_of(event: Event, recipe: Recipe | None) -> list[Reason]:
    """A history feature needs no name: its value is a phrase, like "3 cases at this terminal"."""
    phrased = set(recipe.feature_names[len(recipe.column_features) :]) if recipe else set()
    return [
        Reason(
            each["value"] if each["feature"] in phrased else f"{each['feature']} {each['value']}",
            each["contribution"],
        )
        for each in event.get("reasons", [])
    ]


def highest_score(review: Review) -> float:
    return max(alert.score for alert in review.alerts)


def score(value: float) -> str:
    """With three decimals, so that a column lines up, unless they would say 0 or 1."""
    return f"{value:.3f}" if 0.001 <= value <= 0.999 else words.score(value)


def finding(verdict: GivenVerdict) -> str:
    return _FINDINGS[verdict.finding]


def clock(time_ms: int, zone: str, seconds: bool = False) -> str:
    try:
        moment = (_EPOCH + timedelta(milliseconds=time_ms)).astimezone(ZoneInfo(zone))
    except OverflowError:
        return words.NOTHING
    return f"{moment:%Y-%m-%d %H:%M:%S}" if seconds else f"{moment:%Y-%m-%d %H:%M}"


def decided_first(verdict: GivenVerdict, zone: str) -> str:
    return (
        f"{verdict.by or 'Someone'} decided this first: {finding(verdict)}, "
        f"at {clock(verdict.given_ms, zone)}. Nothing was overwritten."
    )


def cause(error: Exception) -> str:
    return f"Kafka: {error.args[0].str()}" if isinstance(error, KafkaException) else str(error)


def sentence(text: str) -> str:
    """From an error's line."""
    first, space, rest = text.partition(" ")
    return (
        f"{first.capitalize() if first.isalpha() and first.islower() else first}{space}{rest}".rstrip(".")
        + "."
    )
