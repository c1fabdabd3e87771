"""Run a replay to its end, and write the files that were asked for."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.files import replacing
from ccrwatch.worker.replay.progress import Progress
from ccrwatch.worker.replay.replay import Replay, Step
from ccrwatch.worker.reports.backtest.results.detection import Json
from ccrwatch.worker.reports.backtest.results.evidence import Evidence
from ccrwatch.worker.reports.backtest.results.results import judge


class Outputs(NamedTuple):
    scores: Path | None
    json: Path | None
    report: Path | None


def run_and_write(replay: Replay, outputs: Outputs) -> Json:
    """The libraries behind each output are slow to load, so only those that are needed are."""
    with TemporaryFile() as scratch, closing(Progress()) as progress:
        evidence = Evidence(replay.plan, scratch)
        with ExitStack() as files:
            takers: list[Callable[[Step], None]] = [evidence.add]
            if outputs.scores:
                from ccrwatch.worker.reports.backtest.scores import writing_scores

                takers.append(
                    files.enter_context(writing_scores(outputs.scores, replay.plan.models.values()))
                )
            for step in replay.steps(lambda: progress.show(replay.records, replay.stream.share_read)):
                for take in takers:
                    take(step)
            results = judge(replay, evidence)
            if results["judged_by"] or not outputs.scores:  # unlabelled scores may be all that is wanted
                _refuse_comparison_without_cases(replay, results)
    if outputs.json:
        with replacing(outputs.json) as path, path.open("w", encoding="utf-8") as stream:
            json.dump(results, stream, indent=1, allow_nan=False)
            stream.write("\n")
    if outputs.report:
        from ccrwatch.worker.reports.backtest.page import render_page

        with replacing(outputs.report) as path:
            path.write_text(render_page(results), encoding="utf-8", errors="replace")
    return results


def _refuse_comparison_without_cases(replay: Replay, results: Json) -> None:
    if len(results["models"]) == 1 or results["cases"]:
        return
    if not results["judged_by"]:
        advice = "add --labels or --truth"
    elif replay.skipped:
        advice = (
            f"{replay.skipped:,} more lie in a model's training range ({replay.training_ranges}); "
            "give later records, or models that were fitted on earlier ones"
        )
    else:
        advice = f"check the range and the ids in the {results['judged_by']}"
    cause = f"the {replay.records:,} records hold no case to compare the models by"
    raise InputError(f"{replay.stream.name}: {cause}: {advice}")
