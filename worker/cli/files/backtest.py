"""`ccrwatch backtest`"""

from __future__ import annotations

import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ccrwatch.ingest.bounds import Range
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import Labels, read_labels
from ccrwatch.ingest.source import Source
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.cli import history_options as options
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.cli.policy_options import choose_policy, policy_options
from ccrwatch.worker.cli.tables import printable
from ccrwatch.worker.files import check_writable
from ccrwatch.worker.jobs.backtest.cases_topic import with_cases_topic
from ccrwatch.worker.jobs.backtest.labelling import Labelling
from ccrwatch.worker.jobs.backtest.replay import Plan, Replay
from ccrwatch.worker.jobs.backtest.stream import FileStream, Stream
from ccrwatch.worker.jobs.backtest.topic import TopicStream
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.reports.backtest.outputs import Outputs, run_and_write
from ccrwatch.worker.reports.backtest.terminal import summary
from ccrwatch.worker.settings import Settings

_FILE = click.Path(dir_okay=False, path_type=Path)
_MOST_PARTITIONS = 1024


def _parse_offsets(text: str) -> tuple[int | None, slice]:
    typed = re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{0,18})-([0-9]{0,18})", text.replace(" ", ""))
    if not typed or (typed[3] and int(typed[2] or 0) >= int(typed[3])):
        raise InputError(f"{text!r} is not a range of offsets such as 1000-5000, 1000- or 3:1000-5000")
    return int(typed[1]) if typed[1] else None, slice(int(typed[2] or 0), int(typed[3]) if typed[3] else None)


@click.command()
@click.argument("paths", metavar="[CCR]...", nargs=-1, type=options.PATH)
@click.option("--topic", help="Replay this topic instead of files.")
@click.option(
    "--model", "model_paths", type=_FILE, multiple=True, required=True, help="Repeat it to compare models."
)
@options.labels_option
@click.option(
    "--truth",
    "truth_paths",
    type=options.PATH,
    multiple=True,
    help="Judge by these labels; no model gets them.",
)
@click.option(
    "--partitions",
    type=click.IntRange(1, _MOST_PARTITIONS),
    help="Spread the files' ids as `publish` does (1).",
)
@click.option("--frozen", is_flag=True, help="Score without learning.")
@click.option("--in-sample", is_flag=True, help="Also score the records in the training range.")
@click.option("--scores", type=_FILE, metavar="OUT.csv", help="Write each record's score and alert.")
@click.option("--report", type=_FILE, metavar="OUT.html", help="Write the report, as one page.")
@click.option("--json", type=_FILE, metavar="OUT.json", help="Write the report's figures.")
@policy_options
@options.from_option
@options.to_option
@click.option(
    "--offsets",
    type=options.Parsed("[partition:]start-stop", _parse_offsets),
    multiple=True,
    help="Of the topic, up to but not including the stop. Repeat it for more partitions.",
)
@options.label_delay_option
@options.sampled_option
@options.layout_option
@click.option("--threads", type=click.IntRange(1), help="No result depends on it (one for each core).")
@kafka_options
def command(settings: Settings, paths: tuple[Path, ...], topic: str | None, **given: Any) -> None:
    """Replay files or a topic through the worker's own shards, and report what they would have caught.

    Each label is released at its arrival time. With --topic, the default labels are the cases topic's.
    """
    _refuse_conflicts(paths, topic, given)
    outputs = Outputs(given["scores"], given["json"], given["report"])
    _check_outputs(outputs, [*paths, *given["model_paths"]], [*given["label_paths"], *given["truth_paths"]])
    fitted = {str(path): read_model(path) for path in given["model_paths"]}
    first = next(iter(fitted.values()))
    with ExitStack() as clients:
        stream: Stream
        if topic:
            reader = clients.enter_context(Reader(Cluster(settings)))
            layout = given["layout"] or first.layout
            labelling = _read_labelling(layout, given)
            stream = TopicStream(
                reader, topic, layout, Range(given["start"], given["stop"]), dict(given["offsets"])
            )
            if given["partitions"] not in (None, stream.partitions):
                raise InputError(f"--partitions is for files: {topic} has its own {stream.partitions}")
            if not given["label_paths"]:
                labelling = with_cases_topic(labelling, Feeds(reader), first)
        else:
            labelling, source = _open_files(paths, first, given)
            layout, stream = source.layout, FileStream(source, given["partitions"] or 1)
        _check_recipes(fitted, layout, stream.name, labelling)
        results = run_and_write(Replay(_plan(fitted, labelling, outputs, given), stream), outputs)
    for note in results["notes"]:
        click.echo(f"note: {printable(note)}", err=True)
    is_taken = Path("/dev/stdout") in outputs
    for line in summary(results):
        click.echo(printable(line), err=is_taken)


def _refuse_conflicts(paths: tuple[Path, ...], topic: str | None, given: dict[str, Any]) -> None:
    if bool(paths) == bool(topic):
        raise InputError("give either .ccr files or --topic")
    if paths and given["offsets"]:
        raise InputError("--offsets is for --topic; cut files with --from and --to")


def _check_outputs(outputs: Outputs, inputs: list[Path], label_paths: list[Path]) -> None:
    taken = [*inputs, *label_paths]
    taken += [file for path in inputs if path.is_dir() for file in path.glob("*.ccr")]
    taken += [file for path in label_paths if path.is_dir() for file in path.glob("*.csv")]
    for path in filter(None, outputs):
        check_writable(path, taken)
        taken.append(path)


def _read_labelling(layout: Layout | None, given: dict[str, Any]) -> Labelling:
    truth = read_labels(given["truth_paths"], layout) if given["truth_paths"] else None
    return Labelling(read_labels(given["label_paths"], layout), truth, given["label_delay_ms"])


def _open_files(paths: tuple[Path, ...], model: Model, given: dict[str, Any]) -> tuple[Labelling, Source]:
    """Files without a header are taken to be laid out as the model's history was."""
    layout = given["layout"]
    if layout is None and not _can_open(paths, None) and _can_open(paths, model.layout):
        layout = model.layout
    labelling = _read_labelling(layout, given)
    files = [*labelling.labels.case_files, *(labelling.truth or Labels()).case_files]
    cases = read_labels(files, layout) if len(files) > len(labelling.labels.case_files) else labelling.labels
    return labelling, Source(paths, layout, cases, given["start"], given["stop"])


def _can_open(paths: tuple[Path, ...], layout: Layout | None) -> bool:
    with suppress(InputError):
        return bool(Source(paths, layout).files)
    return False


def _check_recipes(models: dict[str, Model], layout: Layout, name: str, labelling: Labelling) -> None:
    for path, model in models.items():
        if model.layout.recipe != layout.recipe:
            raise InputError(
                f"{name}: binned by recipe {layout.recipe}, but {path} is for recipe {model.layout.recipe}"
            )
    for labels in (labelling.labels, labelling.truth or Labels()):
        if labels.recipe not in (None, layout.recipe):
            raise InputError(f"{labels.case_files[0]}: binned by recipe {labels.recipe}, not {layout.recipe}")


def _plan(fitted: dict[str, Model], labelling: Labelling, outputs: Outputs, given: dict[str, Any]) -> Plan:
    models = {
        name: replace(
            model,
            policy=choose_policy(model.policy, given["alerts_per_day"], given["threshold"], given["zone"]),
            frozen=model.frozen or given["frozen"],
        )
        for name, model in fitted.items()
    }
    model_ids = {name: model.id for name, model in fitted.items()}
    explains = bool(outputs.json or outputs.report)
    return Plan(
        models, model_ids, labelling, given["sampled"], given["in_sample"], explains, given["threads"]
    )
