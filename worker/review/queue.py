"""The queue: reviews that match the filters, the most valuable first."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from datetime import date
from typing import Any

from flask import Response, render_template, request

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import quoted
from ccrwatch.ingest.spreadsheet import as_text_cell
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.entries import Review, State
from ccrwatch.worker.casebook.index import Query
from ccrwatch.worker.review import wording
from ccrwatch.worker.review.reviewing import Reviewing

ROWS_A_PAGE = 50

_ANY_STATE = "all"
_COLUMNS = (
    *("id", "time", "alerts", "amount", "score", "rules", "context", "reasons"),
    *("state", "case_type", "by", "given_at", "note"),
)


class Queue:
    def __init__(self, book: Book, reviewing: Reviewing) -> None:
        self._book, self._reviewing = book, reviewing

    def page(self) -> str:
        listing = self._listing()
        chosen = request.args.get("review") or next((each.id for each in listing["reviews"]), "")
        return render_template("queue.html", **listing, **self._reviewing.parts(chosen))

    def rows(self) -> str:
        """With `id`, those reviews, whether or not they still match."""
        if ids := request.args.getlist("id")[:ROWS_A_PAGE]:
            reviews = list(filter(None, map(self._book.review, ids)))
            return render_template("rows.html", reviews=reviews)
        return render_template("listing.html", **self._listing())

    def export(self) -> Response:
        query = _query()
        reviews = self._book.find(query, most=self._book.find(query, most=1).total).reviews
        headers = {"Content-Disposition": "attachment; filename=reviews.csv"}
        return Response(self._spreadsheet(reviews), mimetype="text/csv", headers=headers)

    def _listing(self) -> dict[str, Any]:
        query, start = _query(), min(max(request.args.get("start", 0, int), 0), 10**9)
        reviews, total = self._book.find(query, start, ROWS_A_PAGE)
        if total and not reviews:  # colleagues have emptied this page
            start = (total - 1) // ROWS_A_PAGE * ROWS_A_PAGE
            reviews, total = self._book.find(query, start, ROWS_A_PAGE)
        return {
            "query": query,
            "reviews": reviews,
            "total": total,
            "start": start,
            "rows_a_page": ROWS_A_PAGE,
            "totals": self._book.totals(),
            "in_other_states": 0 if total else self._book.find(query._replace(state=None), most=1).total,
        }

    def _spreadsheet(self, reviews: list[Review]) -> Iterator[str]:
        yield "\ufeff" + ",".join(_COLUMNS) + "\r\n"  # the mark tells Excel that it is UTF-8
        for review in reviews:
            line, cells = io.StringIO(), self._cells(review)
            csv.writer(line).writerow(as_text_cell(each) if isinstance(each, str) else each for each in cells)
            yield line.getvalue()

    def _cells(self, review: Review) -> list[object]:
        shown, verdict = wording.shown(review.alerts[0], self._book.recipes), review.verdict
        given = (
            (verdict.case_type, verdict.by, format_time(verdict.given_ms), verdict.note) if verdict else ()
        )
        return [
            *(
                review.id,
                format_time(review.time_ms),
                len(review.alerts),
                review.amount,
                wording.highest_score(review),
            ),
            "; ".join(review.rules),
            "; ".join(f"{name} {value}" for name, value in shown.context.items()),
            "; ".join(reason.text for reason in shown.reasons),
            review.state.value,
            *(given or [""] * 4),
        ]


def _query() -> Query:
    asked = request.args
    state, day = asked.get("state") or State.OPEN, asked.get("day", "")
    if state not in (*State, _ANY_STATE):
        raise InputError(f"{quoted(state)} is not a state; there are {', '.join(State)} and {_ANY_STATE}")
    try:
        chosen_day = date.fromisoformat(day) if day else None
    except ValueError:
        raise InputError(f"{quoted(day)} is not a day such as 2025-01-31") from None
    return Query(
        None if state == _ANY_STATE else State(state),
        chosen_day,
        *(asked.get(name, "") for name in ("rule", "type", "search")),
    )
