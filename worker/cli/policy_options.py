"""The options that say which records become alerts."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from ccrwatch.model.scoring.policy import RANKS
from ccrwatch.worker.jobs.policy import PolicyOptions

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = [
    click.option(
        "--alerts-per-day",
        type=float,
        metavar="N",
        help="The whole group's budget of reviews (100 in a new fit).",
    ),
    click.option("--threshold", type=float, metavar="P", help="Alert on every score from P, with no budget."),
    click.option("--zone", help="The time zone of the budget's days, such as Europe/Amsterdam."),
    click.option(
        "--rank",
        type=click.Choice(RANKS, case_sensitive=False),
        help="Spend the budget on the highest scores, or on the highest score × amount.",
    ),
    click.option(
        "--rules",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A TOML file of rules that always or never raise an alert. They replace the model's.",
    ),
]


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `policy`, a `PolicyOptions`, in place of these options."""

    @wraps(command)
    def with_policy(**given: Any) -> None:
        policy = PolicyOptions(**{each.name: given.pop(each.name) for each in fields(PolicyOptions)})
        command(policy=policy, **given)

    decorated: Callable[..., None] = with_policy
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
