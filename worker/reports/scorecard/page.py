"""A scorecard as one self-contained HTML page."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ccrwatch.model.formulas.words import number_words
from ccrwatch.worker.reports.scorecard.card import Scorecard
from ccrwatch.worker.reports.scorecard.cut_off import POINTS_AT_EVEN_ODDS, POINTS_TO_DOUBLE_ODDS


def write_page(card: Scorecard, title: str, path: Path) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "count": lambda number: f"{number:,.0f}",
        "fixed": lambda number, digits: f"{number:z,.{digits}f}".replace("-", "−"),
        "short": lambda number: number_words(float(f"{number:.4g}")),
        "percent": lambda share: "–" if share is None else f"{100 * share:.3g}%",
    }
    page = environment.get_template("scorecard.html").render(
        card=card, title=title, even_odds=POINTS_AT_EVEN_ODDS, doubling=POINTS_TO_DOUBLE_ODDS
    )
    path.write_text(page, encoding="utf-8")
