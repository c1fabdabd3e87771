"""Write a labels table."""

import csv
from collections.abc import Iterable
from pathlib import Path

from ccrwatch.ingest.labels.labels import Label
from ccrwatch.ingest.spreadsheet import as_text_cell
from ccrwatch.ingest.times import format_time
from ccrwatch.ingest.verdict import Verdict


def write_labels(path: Path | str, verdicts: Iterable[Verdict | Label]) -> None:
    with Path(path).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["id", "case_type", "labelled_at", "verdict"])
        for verdict in verdicts:
            labelled_at = "" if verdict.labelled_at_ms is None else format_time(verdict.labelled_at_ms)
            writer.writerow(
                [as_text_cell(verdict.id), as_text_cell(verdict.case_type), labelled_at, verdict.finding]
            )
