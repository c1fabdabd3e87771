"""The options that `ccrwatch fit` has for the methods thesis, em and gibbs."""

import click

from ccrwatch.worker.cli.policy_options import Command
from ccrwatch.worker.jobs.thesis import FLAGS, OPTIONS


def thesis_options(command: Command) -> Command:
    for name, flag in reversed(FLAGS.items()):
        methods, text, declaration = OPTIONS[flag]
        option = click.option(flag, name, default=None, help=f"[{', '.join(methods)}] {text}", **declaration)
        command = option(command)
    return command
