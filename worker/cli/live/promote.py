"""`ccrwatch promote`"""

from pathlib import Path

import click

from ccrwatch.worker.admin.promotion import promote_model
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.policy_options import policy_options
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("path", metavar="MODEL", type=click.Path(path_type=Path))
@click.option("--frozen/--learning", default=None, help="Score without learning, or learn again.")
@policy_options
@kafka_options
def command(settings: Settings, path: Path, frozen: bool | None, policy: PolicyOptions) -> None:
    """Put MODEL live on every partition. To roll back, promote the earlier model."""
    model = read_model(path)
    live = promote_model(settings, model, policy.for_model(model), frozen)
    click.echo(f"promoted model {live.id}{' (frozen)' * live.frozen}; alerts: {live.policy}")
