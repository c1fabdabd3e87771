"""The options that say which scores become alerts."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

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
