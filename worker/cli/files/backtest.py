"""`ccrwatch backtest`"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ingest.errors import InputError
from worker.cli import history_options as history
from worker.cli.history_options import PATH
from worker.cli.policy_options import choose_policy, policy_options
from worker.files import replacing
from worker.offline.backtest.labelling import Labelling
from worker.offline.backtest.replay import Plan, Replay
from worker.offline.backtest.stream import FileStream
from worker.offline.model_files import read_model


@click.command()
@click.argument("paths", metavar="CCR...", nargs=-1, type=PATH)
@click.option("--model", "model_paths", type=PATH, multiple=True, required=True, help="Repeat it to compare.")
@history.labels_option
@click.option("--partitions", type=click.IntRange(1, 1024), default=1, help="Shards to spread the ids over.")
@click.option("--frozen", is_flag=True, help="Score without learning.")
@click.option("--in-sample", is_flag=True, help="Also score the records in the training range.")
@click.option("--scores", type=PATH, help="Write each record's score and alert to this CSV file.")
@history.from_option
@history.to_option
@history.label_delay_option
@history.sampled_option
@history.layout_option
@policy_options
def command(paths: tuple[Path, ...], model_paths: tuple[Path, ...], **given: Any) -> None:
    """Replay history through the worker's own shards."""
    source = history.open_source(paths, given["layout"], given["label_paths"], given["start"], given["stop"])
    models = {}
    for path in model_paths:
        model = read_model(path)
        if model.layout.recipe != source.layout.recipe:
            raise InputError(f"{path}: fitted on recipe {model.layout.recipe}, not {source.layout.recipe}")
        policy = choose_policy(model.policy, given["alerts_per_day"], given["threshold"], given["zone"])
        models[str(path)] = replace(model, policy=policy, frozen=model.frozen or given["frozen"])
    labelling = Labelling(source.labels, None, given["label_delay_ms"])
    replay = Replay(
        Plan(models, labelling, given["sampled"], given["in_sample"]), FileStream(source, given["partitions"])
    )
    with ExitStack() as outputs:
        writer = None
        if given["scores"]:
            from worker.offline.backtest.scores import ScoresWriter

            writer = ScoresWriter(
                outputs.enter_context(outputs.enter_context(replacing(given["scores"])).open("wb"))
            )
        for step in replay.steps():
            if writer:
                writer.add(step)
        if writer:
            writer.flush()
    click.echo(f"{replay.records:,} records scored; {replay.skipped:,} in the training range skipped")
