"""The report: one HTML page that loads nothing and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from model.shard.budget import Policy
from worker.offline.report import charts, words
from worker.offline.report.results.behaviour import LARGE_DRIFT
from worker.offline.report.results.detection import Json


def render_page(results: Json) -> str:
    environment = Environment(
        loader=PackageLoader("worker.offline.report"),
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
