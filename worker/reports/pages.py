"""The pages share a frame, a style sheet and a way to show numbers. They load nothing and run no script."""

from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from ccrwatch.model.formulas.words import number_words
from ccrwatch.worker.reports import words

_SHOWN = (
    words.amount,
    words.counted,
    words.duration,
    words.money,
    words.percent,
    words.share_of,
    words.share_interval,
    words.area_of,
    words.area_interval,
    words.score,
    words.minute,
)
FILTERS: dict[str, Callable[..., str]] = {
    **{each.__name__: each for each in _SHOWN},
    "whole": "{:,.0f}".format,
    "fixed": lambda number, digits: f"{number:z,.{digits}f}".replace("-", "−"),
    "short": lambda number: number_words(float(f"{number:.4g}")),
}


def render(template: str, **values: object) -> str:
    """A template of `templates/`, with all text escaped. The macros that it imports see the values too."""
    environment = Environment(
        loader=PackageLoader("ccrwatch.worker.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= FILTERS
    environment.globals |= values
    return environment.get_template(template).render()
