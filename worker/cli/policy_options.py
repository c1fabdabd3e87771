"""The options that say which scores become alerts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.scoring.budget import Policy

Command = TypeVar("Command", bound=Callable[..., Any])


def policy_options(command: Command) -> Command:
    for option in (
        click.option("--zone", help="The time zone of the budget's days, such as Europe/Amsterdam."),
        click.option(
            "--threshold", type=float, metavar="P", help="Alert on every score from P, with no budget."
        ),
        click.option(
            "--alerts-per-day", type=float, metavar="N", help="The whole group's budget (100 in a new fit)."
        ),
    ):
        command = option(command)
    return command


def choose_policy(
    before: Policy, alerts_per_day: float | None, threshold: float | None, zone: str | None
) -> Policy:
    if alerts_per_day is not None and threshold is not None:
        raise InputError("give --alerts-per-day or --threshold, not both")
    try:
        policy = replace(before, zone=zone or before.zone)
    except (KeyError, ValueError, OSError):
        raise InputError(f"--zone {zone!r} is not a time zone such as Europe/Amsterdam") from None
    try:
        if alerts_per_day is not None:
            return replace(policy, alerts_per_day=alerts_per_day, threshold=None)
        return policy if threshold is None else replace(policy, threshold=threshold)
    except ValueError as error:
        raise InputError(str(error)) from None
