"""The live report, and the live and shadow models."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from flask import Response, render_template, request

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import quoted
from ccrwatch.worker.admin import model_words
from ccrwatch.worker.admin.comparison import Comparison, compare_models
from ccrwatch.worker.admin.tenures import SHADOW, Tenure, tenures
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.reports.live.page import render_page
from ccrwatch.worker.reports.live.results import live_results
from ccrwatch.worker.reports.live.terminal import notes
from ccrwatch.worker.review.background import Background
from ccrwatch.worker.stages.learner.snapshots import LearnerNote

_PERIODS_MS = {"1d": DAY_MS, "7d": 7 * DAY_MS, "30d": 30 * DAY_MS, "all": None}
_USUAL_PERIOD = "30d"
_MOST_MODELS = 6


class _Models(NamedTuple):
    tenures: list[Tenure]  # the live one, the shadow, and then the latest of the rest
    comparison: Comparison | None  # while there is a shadow
    learner: LearnerNote | None


class Results:
    def __init__(self, book: Book) -> None:
        self._book = book
        self._reports = {
            period: Background(partial(live_results, book, last_ms), every_s=1)
            for period, last_ms in _PERIODS_MS.items()
        }
        self._models = Background(self._read_models, every_s=5)

    def page(self) -> str:
        return render_template("results.html", **self._parts())

    def figures(self) -> str:
        return render_template("figures.html", **self._parts())

    def export(self) -> Response:
        page = render_page(live_results(self._book, _PERIODS_MS[_period()]))
        return Response(page, headers={"Content-Disposition": "attachment; filename=report.html"})

    def _parts(self) -> dict[str, Any]:
        period, is_loaded = _period(), self._book.is_loaded
        report = self._reports[period].latest(wait_s=0.05) if is_loaded else None
        return {
            "period": period,
            "run": report,
            "notes": notes(report) if report else [],
            "models": self._models.latest() if is_loaded else None,
            "models_failure": self._models.failure,
            "words": model_words,
        }

    def _read_models(self) -> _Models:
        with Reader(self._book.cluster) as reader:
            found = sorted(tenures(Feeds(reader)), key=_order)[:_MOST_MODELS]
            learner = LearnerNote.on(reader.committed([0], reader.cluster.topics.samples)[0])
        has_shadow = any(each.role == SHADOW and each.until_ms is None for each in found)
        return _Models(found, compare_models(self._book.settings) if has_shadow else None, learner)


def _order(tenure: Tenure) -> tuple[bool, bool, int]:
    is_past = tenure.until_ms is not None
    return is_past, tenure.role == SHADOW and not is_past, -tenure.position


def _period() -> str:
    if (period := request.args.get("last", _USUAL_PERIOD)) not in _PERIODS_MS:
        raise InputError(f"{quoted(period)} is not a period; there are {', '.join(_PERIODS_MS)}")
    return period
