"""The options of the methods thesis, em and gibbs: what each allows, and the fit that they ask for."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.learners.thesis.offline.options import OFFLINE_TOP, Options
from ccrwatch.model.learners.thesis.settings import ThesisSettings

if TYPE_CHECKING:
    from ccrwatch.model.core.learner import Learner
    from ccrwatch.model.core.training import TrainingSet


class _Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):  # which no range excludes
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


_POSITIVE, _COUNT = _Number(1e-6, 1e6), click.IntRange(1)
_ALL, _ADAGRAD = ("thesis", "em", "gibbs"), ("thesis",)
_SETTINGS, _DEFAULTS = ThesisSettings(), Options()


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


# By flag: the methods that take it, its help, and the rest of its declaration.
OPTIONS: dict[str, tuple[tuple[str, ...], str, dict[str, Any]]] = {
    "--lambda": (_ADAGRAD, "Size of the ball; cross-validated if not given.", {"type": _POSITIVE}),
    "--folds": (_ADAGRAD, f"Folds that choose λ ({_DEFAULTS.folds}).", {"type": click.IntRange(2, 100)}),
    "--ball": (_ALL, "Bound ‖θ‖₁ or ‖θ‖₂² by λ (l1).", {"type": _choice("l1", "l2")}),
    "--link": (_ADAGRAD, "The link function (logit).", {"type": _choice("logit", "probit")}),
    "--top": (_ALL, f"Keep this many features, by χ² (all; em, gibbs: {OFFLINE_TOP}).", {"type": _COUNT}),
    "--score": (
        _ALL,
        "Score P(case | x), or P(case | x, unlabelled) (case).",
        {"type": _choice("case", "unlabelled")},
    ),
    "--eta": (_ALL, f"AdaGrad's step size η ({_SETTINGS.eta:g}).", {"type": _POSITIVE}),
    "--delta": (_ALL, f"AdaGrad's δ ({_SETTINGS.delta:g}).", {"type": _POSITIVE}),
    "--c-prior": (
        _ALL,
        f"Beta prior of a learned c ({_SETTINGS.prior_alpha:g} {_SETTINGS.prior_beta:g}); 1 1 is flat.",
        {"type": _POSITIVE, "nargs": 2, "metavar": "ALPHA BETA"},
    ),
    "--c-per-type": (_ADAGRAD, "Learn one c for each case type.", {"is_flag": True}),
    "--type-c": (_ADAGRAD, "The known c of case types.", {"metavar": "N9=0.5,..."}),
    "--case-every": (
        _ALL,
        f"Oversample: replay a case after this many records ({_SETTINGS.case_every:g}).",
        {"type": _COUNT},
    ),
    "--undersample": (_ALL, "Train on at most this many records without a case label.", {"type": _COUNT}),
    "--passes": (_ADAGRAD, "Passes over those records.", {"type": click.IntRange(1, 100)}),
    "--skip-below": (
        _ALL,
        f"Take smaller gradients only now and then, weighted ({_SETTINGS.skip_below:g}); 0 takes all.",
        {"type": _Number(0, 1)},
    ),
    "--prior-sd": (
        ("em", "gibbs"),
        f"Normal prior of each weight, in logits ({_DEFAULTS.prior_sd:g}).",
        {"type": _Number(1e-3, 100)},
    ),
    "--draws": (("gibbs",), f"Draws to keep ({_DEFAULTS.draws}).", {"type": click.IntRange(100, 100_000)}),
}
FLAGS = {flag[2:].replace("-", "_").replace("lambda", "radius"): flag for flag in OPTIONS}


def fit_thesis(
    method: str, history: TrainingSet, c: float | None, seed: int, options: dict[str, Any]
) -> tuple[Learner, list[str]]:
    """The learner, and lines for the user. A `c` of None is learned."""
    from ccrwatch.model.learners.thesis.offline.batch_fitting import fit_em, fit_gibbs
    from ccrwatch.model.learners.thesis.offline.fitting import fit_adagrad

    given = checked_options(method, c, options)
    fit = {"thesis": fit_adagrad, "em": fit_em, "gibbs": fit_gibbs}[method]
    return fit(history, _gather(c, seed, given))


def checked_options(method: str, c: float | None, options: dict[str, Any]) -> dict[str, Any]:
    """Those that are given, each within its range and of use to the method."""
    given = {}
    for name, value in options.items():
        if name not in FLAGS:
            raise InputError(f"a fit has no option {name!r}")
        if value is None or value is False:
            continue
        if method == "default":
            raise InputError(f"{FLAGS[name]} belongs to the thesis's methods: add --method thesis")
        try:
            given[name] = click.Option([FLAGS[name]], **OPTIONS[FLAGS[name]][2]).type_cast_value(
                click.Context(click.Command("fit")), value
            )
        except click.BadParameter as error:
            raise InputError(f"{FLAGS[name]}: {error.message}") from None
    _refuse_conflicts(method, c, given)
    return given


def _refuse_conflicts(method: str, c: float | None, given: dict[str, Any]) -> None:
    for name in given:
        methods = OPTIONS[FLAGS[name]][0]
        if method not in methods:
            raise InputError(f"{FLAGS[name]} goes with --method {' or '.join(methods)}, not {method}")
    for name in ("c_prior", "c_per_type"):
        if c is not None and name in given:
            raise InputError(f"{FLAGS[name]} is for learning c, which --c fixes: give one of them")
    if "radius" in given and "folds" in given:
        raise InputError("--folds is for choosing λ, which --lambda fixes: give one of them")
    if given.get("score") == "unlabelled" and 1 in (c, *_known_c(given.get("type_c")).values()):
        raise InputError("--score unlabelled needs c below 1: at 1, no unlabelled record is a case")


def _gather(c: float | None, seed: int, given: dict[str, Any]) -> Options:
    alpha, beta = given.get("c_prior", (_SETTINGS.prior_alpha, _SETTINGS.prior_beta))
    settings = ThesisSettings(
        l2_ball=given.get("ball") == "l2",
        probit=given.get("link") == "probit",
        given_unlabelled=given.get("score") == "unlabelled",
        prior_alpha=float(alpha),
        prior_beta=float(beta),
    )
    numbers: dict[str, Any] = {
        name: float(given[name]) for name in ("eta", "delta", "case_every", "skip_below") if name in given
    }
    same_name = {name: value for name, value in given.items() if hasattr(_DEFAULTS, name)}
    return Options(
        settings._replace(**numbers), c, known_c=_known_c(given.get("type_c")), seed=seed, **same_name
    )


def _known_c(text: str | None) -> dict[str, float]:
    known = {}
    for pair in text.split(",") if text else []:
        name, _, number = pair.partition("=")
        try:
            known[name.strip().upper()] = _Number(1e-3, 1).convert(number, None, None)
        except click.BadParameter as error:
            raise InputError(
                f"--type-c: {pair!r} is not a type and a c from 0.001 to 1, like N9=0.5"
            ) from error
    return known
