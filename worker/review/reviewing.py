"""One review: what an analyst sees of it, and her verdict."""

from __future__ import annotations

from typing import Any, NamedTuple

import msgspec
from flask import g, render_template, request

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.deciding import decide
from ccrwatch.worker.casebook.entries import GivenVerdict, Review

MOST_LISTED = 200  # of a review's alerts; one tick stands for the rest
_MOST_ON_THE_TIME_LINE = 12


class _Decision(msgspec.Struct, forbid_unknown_fields=True):
    review: str
    decision: str
    seen: int  # the review's version, as the analyst saw it
    only: list[str] | None = None  # all of its alerts
    unlisted: int = 0  # and this many of those past MOST_LISTED
    case_type: str = ""
    note: str = ""


class _Moment(NamedTuple):
    """On an entity's time line."""

    review: Review
    verdicts: list[tuple[GivenVerdict, int]]  # each with the number of alerts that it covered


class Reviewing:
    def __init__(self, book: Book) -> None:
        self._book = book

    def review(self) -> str:
        return render_template("review.html", **self.parts(request.args.get("id", "")))

    def values(self) -> str:
        alert = self.parts(request.args.get("id", "")).get("alert")
        return render_template("values.html", values=self._book.real_values(alert) if alert else {})

    def verdict(self) -> dict[str, object]:
        """Answers only once Kafka has it."""
        try:
            asked = msgspec.json.decode(request.get_data(), type=_Decision)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"that is not a verdict: {error}") from None
        only = asked.only
        if only is not None and asked.unlisted > 0 and (review := self._book.review(asked.review)):
            decided = review.standing
            only += [each.id for each in review.alerts[MOST_LISTED:] if each.id not in decided][
                : asked.unlisted
            ]
        review = decide(
            self._book,
            asked.review,
            asked.decision,
            by=g.analyst,
            seen=asked.seen,
            only=None if only is None else set(only),
            case_type=asked.case_type,
            note=asked.note,
        )
        return {"state": review.state, "seen": review.version, "only": only}

    def parts(self, record_id: str) -> dict[str, Any]:
        """What review.html needs. The id may be a repeat's, whose reasons are then shown."""
        if (review := self._book.review(record_id)) is None:
            return {"review": None, "asked_id": record_id}
        reviews = self._of_the_entity(review)
        nearest = sorted(reviews, key=lambda each: abs(each.time_ms - review.time_ms))[
            :_MOST_ON_THE_TIME_LINE
        ]
        return {
            "review": review,
            "alert": next((each for each in review.alerts if each.id == record_id), review.alerts[0]),
            "standing": review.standing,
            "most_listed": MOST_LISTED,
            "time_line": [
                _Moment(each, _as_given(each)) for each in sorted(nearest, key=lambda each: -each.time_ms)
            ],
            "entity_reviews": len(reviews),
            "case_types": self._book.totals().case_types,
        }

    def _of_the_entity(self, review: Review) -> list[Review]:
        ids = {alert.review for alert, _ in self._book.timeline(review.entity)} - {review.id}
        return [review, *filter(None, map(self._book.review, ids))]


def _as_given(review: Review) -> list[tuple[GivenVerdict, int]]:
    """One decision is a verdict on each alert that it covered."""
    given: list[tuple[GivenVerdict, int]] = []
    for verdict in review.verdicts:
        if given and _decision(given[-1][0]) == _decision(verdict):
            given[-1] = verdict, given[-1][1] + 1
        else:
            given.append((verdict, 1))
    return given


def _decision(verdict: GivenVerdict) -> tuple[object, ...]:
    return verdict.finding, verdict.case_type, verdict.by, verdict.note
