"""The report, as one HTML page."""

from ccrwatch.worker.reports.backtest import charts
from ccrwatch.worker.reports.backtest.results.behaviour import LARGE_DRIFT
from ccrwatch.worker.reports.backtest.results.detection import Json
from ccrwatch.worker.reports.pages import render


def render_page(results: Json) -> str:
    return render("backtest/page.html", charts=charts, large_drift=LARGE_DRIFT, run=results)
