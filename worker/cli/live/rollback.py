"""`ccrwatch rollback`"""

import click

from ccrwatch.worker.admin.rollback import roll_back
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.settings import Settings


@click.command()
@click.option("--to", metavar="ID", help="A model that `ccrwatch models` lists, instead of the previous one.")
@kafka_options
def command(settings: Settings, to: str | None) -> None:
    """Return to the previous model, as it had learned. It catches up on the verdicts since."""
    model, notes = roll_back(settings, to)
    click.echo(f"rolled back to model {model.id}{' (frozen)' * model.frozen}; alerts: {model.policy}")
    click.echo("\n".join(notes))
