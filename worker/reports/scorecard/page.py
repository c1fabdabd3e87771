"""A scorecard as one HTML page."""

from pathlib import Path

from ccrwatch.worker.reports.pages import render
from ccrwatch.worker.reports.scorecard.card import Scorecard
from ccrwatch.worker.reports.scorecard.cut_off import POINTS_AT_EVEN_ODDS, POINTS_TO_DOUBLE_ODDS


def write_page(card: Scorecard, title: str, path: Path) -> None:
    points = {"even_odds": POINTS_AT_EVEN_ODDS, "doubling": POINTS_TO_DOUBLE_ODDS}
    path.write_text(render("scorecard.html", card=card, title=title, **points), encoding="utf-8")
