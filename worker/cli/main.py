"""The `ccrwatch` command."""

import atexit
import gc
import sys
from importlib import import_module

import click

from ccrwatch.ingest.compile_watch import watchers
from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.cli.compile_progress import CompileProgress
from ccrwatch.worker.redaction import redact_command_error

# Summaries live here so that `--help` imports no command.
_SECTIONS = {
    "files": {
        "try": "From a table to a report: recipe, fit and backtest in one go.",
        "simulate": "Write a bank-like stream with labels.",
        "recipe": "Learn binning rules from a CSV or Parquet table.",
        "encode": "Turn a table into .ccr records.",
        "inspect": "Describe a .ccr file or a model.",
        "features": "Search history for a few readable features.",
        "fit": "Train a model on labelled history.",
        "backtest": "Replay files or a topic through a model.",
    },
    "live": {
        "demo": "Run the whole job on an embedded broker.",
        "init": "Create or check the topics.",
        "warm": "Load past events and cases into the entity history.",
        "promote": "Try a model, and put it live or beside the live one.",
        "compare": "Show what the live model and its shadow would each catch.",
        "models": "List what was live when.",
        "rollback": "Return to the previous model, as it had learned.",
        "publish": "Send .ccr files, or a table as JSON events.",
        "run": "Score and learn as a member of the consumer group.",
        "label": "Confirm, clear or withdraw cases.",
        "alerts": "List alerts, with their reasons and verdicts.",
        "show": "Show all that is known of one alert.",
        "report": "Say what was really caught and missed.",
        "review": "Serve the page on which analysts decide alerts.",
    },
    "operations": {
        "status": "Show members, lag, model and snapshots.",
        "dead-letters": "List refused messages and why.",
        "dump": "Save topics to files, for the next fit.",
        "export": "Save what the live learner knows as a model.",
        "audit": "Replay the topics and confirm every published score.",
        "recover": "Resolve a stopped partition.",
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for package, section in _SECTIONS.items():
            if cmd_name in section:
                module = import_module(f"ccrwatch.worker.cli.{package}.{cmd_name.replace('-', '_')}")
                command: click.Command = module.command
                return command
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title.capitalize()):
                formatter.write_dl(list(section.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return self._invoke(ctx)
        except click.ClickException as error:
            message = redact_command_error(error.format_message(), ctx.meta["arguments"])
            if message == error.format_message():
                raise
            if isinstance(error, click.UsageError):
                raise click.UsageError(message, error.ctx) from None
            raise click.ClickException(message) from None

    def _invoke(self, ctx: click.Context) -> object:
        # Collections took a fifth of a short command: numba has many objects, and Kafka many messages.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        watchers[:] = [CompileProgress(sys.__stderr__)] if sys.__stderr__ else []
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="ccrwatch")
def main() -> None:
    """Find fraud in a table or a Kafka topic of payments, and keep learning from confirmed cases."""
