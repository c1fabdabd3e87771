"""Run a replay to its end, and write the files that were asked for."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from ccrwatch.worker.files import replacing
from ccrwatch.worker.jobs.backtest.progress import Progress
from ccrwatch.worker.jobs.backtest.replay import Replay, Step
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

                takers.append(files.enter_context(writing_scores(outputs.scores)))
            for step in replay.steps(lambda: progress.show(replay.records, replay.stream.share_read)):
                for take in takers:
                    take(step)
        results = judge(replay, evidence)
    if outputs.json:
        with replacing(outputs.json) as path, path.open("w", encoding="utf-8") as stream:
            json.dump(results, stream, indent=1, allow_nan=False)
            stream.write("\n")
    if outputs.report:
        from ccrwatch.worker.reports.backtest.page import render_page

        with replacing(outputs.report) as path:
            path.write_text(render_page(results), encoding="utf-8", errors="replace")
    return results
