"""The page's charts, as SVG. None holds a user's text: names and legends are in the HTML."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.times import EPOCH
from ccrwatch.worker.reports.backtest.results.detection import Json

BLUE, ORANGE, GREY, PALE, INK = "#1f63a8", "#d9730d", "#98a2b0", "#f3ecd9", "#1d2733"
MODEL_COLOURS = (BLUE, ORANGE, "#2a8f6a", "#a0519f", "#6b5b3e", INK)

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ccrwatch",  # or ids differ from run to run
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": "#55606e",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#55606e",
    "ytick.labelcolor": "#55606e",
}
_CALENDAR_DAYS = -719_162, 2_932_896  # the years 1 to 9999
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_Arguments = ParamSpec("_Arguments")


def _chart(draw: Callable[Concatenate[Axes, _Arguments], None]) -> Callable[_Arguments, Markup]:
    @wraps(draw)
    def as_svg(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> Markup:
        with mpl.rc_context(mpl.rcParamsDefault), mpl.rc_context(_STYLE):
            figure = Figure(figsize=(5.2, 3.0))
            figure.subplots_adjust(left=0.14, right=0.96, bottom=0.16, top=0.96)
            draw(figure.add_subplot(), *arguments, **named)
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata=_NO_METADATA, transparent=True)
        return Markup(text.getvalue()[text.getvalue().index("<svg") :])

    return as_svg


def colour(model: int) -> str:
    return MODEL_COLOURS[model % len(MODEL_COLOURS)]


@_chart
def cases_by_day(axes: Axes, days: list[Json]) -> None:
    _daily_bars(axes, days, "cases", ORANGE)
    _daily_bars(axes, days, "caught", BLUE)
    _lay_out_days(axes, days, "Cases")


@_chart
def money_by_day(axes: Axes, days: list[Json]) -> None:
    totals = [day | {"money": day["money_caught"] + day["money_missed"]} for day in days]
    _daily_bars(axes, totals, "money", ORANGE)
    _daily_bars(axes, days, "money_caught", BLUE)
    _lay_out_days(axes, days, "Money in the cases")
    axes.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))


@_chart
def reviews_by_day(axes: Axes, days: list[Json], policy: Json, label: str) -> None:
    _daily_bars(axes, days, "reviews", GREY)
    _daily_bars(axes, days, "reviews_with_cases", BLUE)
    if policy["threshold"] is None and policy["alerts_per_day"] < max(day["records"] for day in days):
        axes.axhline(policy["alerts_per_day"], color=INK, linestyle="--", linewidth=1)
    _lay_out_days(axes, days, label)


@_chart
def recall_by_workload(axes: Axes, models: Sequence[Json]) -> None:
    for number, model in enumerate(models):
        axes.plot(model["curve"]["alerts_per_day"], model["curve"]["recall"], color=colour(number))
        if model["alerts"]:
            _mark(axes, model["alerts_per_day"], model["recall"]["value"], colour(number))
    axes.set(xscale="log", xlabel="Alerts a day", ylabel="Cases caught", ylim=(0, 1.02))
    _plain_numbers(axes.xaxis)
    _percentages(axes.yaxis)


@_chart
def roc(axes: Axes, models: Sequence[Json]) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    for number, model in enumerate(models):
        axes.plot([0, *model["curve"]["fpr"]], [0, *model["curve"]["recall"]], color=colour(number))
        _mark(axes, model["confusion"]["fpr"], model["confusion"]["tpr"], colour(number))
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(-0.01, 1), ylim=(0, 1.02))
    _percentages(axes.xaxis, axes.yaxis)


@_chart
def precision_recall(axes: Axes, models: Sequence[Json]) -> None:
    axes.axhline(models[0]["cases"] / models[0]["records"], color=GREY, linestyle=":", linewidth=1)
    for number, model in enumerate(models):
        axes.plot(model["curve"]["recall"], model["curve"]["precision"], color=colour(number))
        if model["precision"]:
            _mark(axes, model["recall"]["value"], model["precision"]["value"], colour(number))
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    _percentages(axes.xaxis, axes.yaxis)


@_chart
def distributions(axes: Axes, distribution: Json) -> None:
    edges = np.array(distribution["edges"])
    edges[0] = edges[0] or edges[1] / 2
    for name, shade in (("others", GREY), ("cases", ORANGE)):
        if total := sum(distribution[name]):
            axes.stairs(np.array(distribution[name]) / total, edges, fill=True, color=shade, alpha=0.65)
    axes.set(xscale="log", xlabel="Score", ylabel="Share of the group")
    _plain_numbers(axes.xaxis)
    _percentages(axes.yaxis)


@_chart
def calibration(axes: Axes, bands: list[Json], labelled_share: float | None) -> None:
    """Bands without a case have no place on a logarithmic scale; the table has them."""
    bands = [band for band in bands if band["cases"]]
    scores = np.maximum([band["mean_score"] for band in bands], 1e-12)
    rates, lows, highs = (
        np.array([band["case_rate"][key] for band in bands]) for key in ("value", "low", "high")
    )
    line = np.array([min(scores.min(), lows.min()) / 2, 1])
    axes.plot(line, line, color=GREY, linestyle=":", linewidth=1)
    if labelled_share:
        axes.plot(line, line * labelled_share, color=INK, linestyle="--", linewidth=1)
    axes.vlines(scores, lows, highs, color=BLUE, linewidth=1)
    axes.plot(scores, rates, "o", color=BLUE, markersize=4.5)
    axes.set(xscale="log", yscale="log", xlabel="Mean score in the band", ylabel="Share that are cases")
    _plain_numbers(axes.xaxis, axes.yaxis)


@_chart
def over_time(axes: Axes, readings: list[Json], key: str, label: str) -> None:
    values = [reading[key] for reading in readings]
    times = _as_days([reading["time"].removesuffix("Z") for reading in readings])
    axes.plot(times, values, color=BLUE, marker="o" if len(values) < 10 else None, markersize=3)
    axes.set(ylabel=label, ylim=(0, 1.02 if key == "c" else 1.1 * max(values) or 1))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.3g}")
    _dates(axes)


def _daily_bars(axes: Axes, days: list[Json], key: str, shade: str) -> None:
    """One outline for all the bars: years of days would otherwise be thousands of shapes."""
    half = 0.42 if len(days) < 100 else 0.5
    edges = (_day_numbers(days)[:, None] + [-half, half]).ravel()
    axes.stairs([height for day in days for height in (day[key], 0)][:-1], edges, fill=True, color=shade)


def _lay_out_days(axes: Axes, days: list[Json], label: str) -> None:
    numbers = _day_numbers(days)
    if immature := [number for number, day in zip(numbers, days, strict=True) if not day["mature"]]:
        axes.axvspan(min(immature) - 0.5, max(immature) + 0.5, color=PALE, zorder=0, linewidth=0)
    spare = max(0.7, (6 - np.ptp(numbers)) / 2)  # with fewer days, the axis would show hours
    axes.set(
        ylabel=label, xlim=(numbers[0] - spare, numbers[-1] + spare), ylim=(0, max(axes.get_ylim()[1], 1))
    )
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    _plain_numbers(axes.yaxis)
    _dates(axes)


def _day_numbers(days: list[Json]) -> np.ndarray:
    return _as_days([day["day"] for day in days])


def _as_days(times: list[str]) -> np.ndarray:
    """Since 1970."""
    return np.array(times, "datetime64[ms]").astype(np.int64) / DAY_MS


def _mark(axes: Axes, x: float, y: float, shade: str) -> None:
    axes.plot(x, y, "o", color=shade, markeredgecolor="white", markersize=8, zorder=3, clip_on=False)


def _dates(axes: Axes) -> None:
    span_days = np.ptp(axes.get_xlim())
    pattern = "%d %b %y" if span_days > 200 else "%d %b" if span_days > 3 else "%H:%M\n%d %b"
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=span_days > 3))
    axes.xaxis.set_major_formatter(
        lambda day, _: (EPOCH + timedelta(np.clip(day, *_CALENDAR_DAYS))).strftime(pattern)
    )
    axes.grid(visible=False, axis="x")


def _percentages(*of: Axis) -> None:
    for axis in of:
        axis.set_major_formatter(lambda value, _: f"{value * 100:g}%")


def _plain_numbers(*of: Axis) -> None:
    for axis in of:
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 10 else f"{value:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
