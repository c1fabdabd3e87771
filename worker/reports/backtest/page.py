"""The report: one HTML page that loads nothing and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ccrwatch.model.scoring.budget import Policy
from ccrwatch.worker.reports.backtest import charts, words
from ccrwatch.worker.reports.backtest.results.behaviour import LARGE_DRIFT
from ccrwatch.worker.reports.backtest.results.detection import Json


def render_page(results: Json) -> str:
    environment = Environment(
        loader=PackageLoader("ccrwatch.worker.reports.backtest"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = (
        words.amount,
        words.counted,
        words.percent,
        words.share_of,
        words.share_interval,
        words.area_of,
        words.area_interval,
        words.score,
        words.minute,
    )
    environment.filters |= {each.__name__: each for each in shown}
    environment.filters |= {"whole": "{:,}".format, "policy": lambda policy: str(Policy(**policy))}
    environment.globals |= {"charts": charts, "large_drift": LARGE_DRIFT, "run": results}
    return environment.get_template("page.html").render()
