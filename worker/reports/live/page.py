"""The live report, as one HTML page. Its bars are plain HTML: a chart library takes a second to load."""

from ccrwatch.worker.reports.live.results import Json
from ccrwatch.worker.reports.live.terminal import notes
from ccrwatch.worker.reports.pages import render


def render_page(results: Json) -> str:
    return render("live.html", run=results, notes=notes(results))
