"""`ccrwatch promote`"""

from pathlib import Path

import click

from ccrwatch.worker.admin import promotion
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.policy_options import policy_options
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.jobs.policy import PolicyOptions
from ccrwatch.worker.settings import Settings


@click.command()
@click.argument("path", metavar="MODEL", required=False, type=click.Path(path_type=Path))
@click.option("--shadow", is_flag=True, help="Score and learn beside the live model, raising no alert.")
@click.option("--end-shadow", is_flag=True, help="Stop the shadow. It takes no MODEL.")
@click.option("--force", is_flag=True, help="Promote it even if it is far worse than the live model.")
@click.option("--anew", is_flag=True, help="Start from the file, without what it has learned live.")
@click.option("--frozen/--learning", default=None, help="Score as the file does, or learn again.")
@policy_options
@kafka_options
def command(
    settings: Settings,
    path: Path | None,
    end_shadow: bool,
    frozen: bool | None,
    policy: PolicyOptions,
    **how: bool,
) -> None:
    """Try MODEL on recent traffic and verdicts, and put it live on every partition.

    The file of the live model, with another budget, ranking or rules, keeps what has been learned.
    So does the file of the shadow.
    """
    if end_shadow:
        if path or any(how.values()) or frozen is not None or policy != PolicyOptions():
            raise click.UsageError("--end-shadow takes no MODEL, and none of the options for one")
        click.echo(f"model {promotion.end_shadow(settings).id} is no longer the shadow")
        return
    if path is None:
        raise click.UsageError("Missing argument 'MODEL'.")
    model, notes = promotion.promote_model(settings, read_model(path), policy, frozen, **how)
    name = f"model {model.id}{' (frozen)' * model.frozen}"
    if how["shadow"]:
        click.echo(f"{name} is the shadow, and raises no alert; see `ccrwatch compare{settings.flags}`")
    else:
        click.echo(f"promoted {name}; alerts: {model.policy}")
    for note in notes:
        click.echo(note)
