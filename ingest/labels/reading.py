"""Gather labels from tables, case files and folders of them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile, check_alike, files_in
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.records import with_slots
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels.labels import NOT_A_CASE, Label, LabelColumns, Labels
from ccrwatch.ingest.verdict import Finding

MAX_LABELS = 10_000_000
MAX_CASE_FILE_BYTES = 2 << 30  # all case files together: their records are held in memory

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")


def case_file_type(path: Path) -> str | None:
    """N9 for `…labelN9.ccr`; None for any other name."""
    name = re.search(r"label[-_ ]?([A-Z][0-9])(?![a-z0-9]).*\.ccr$", path.name, re.IGNORECASE)
    return name[1].upper() if name else None


def read_labels(
    paths: Iterable[Path | str], layout: Layout | None = None, columns: LabelColumns | None = None
) -> Labels:
    files = list(dict.fromkeys(file for path in paths for file in _label_files(Path(path))))
    by_id: dict[str, list[Label]] = {}
    count = 0
    for path in files:
        if path.suffix.lower() != ".ccr":
            from ccrwatch.ingest.labels.tables import read_label_table

            for label in read_label_table(path, columns):
                by_id.setdefault(label.id, []).append(label)
                if (count := count + 1) > MAX_LABELS:
                    raise InputError(f"{path}: over the limit of {MAX_LABELS:,} labels")
    case_files = [CcrFile(path, layout) for path in files if case_file_type(path) not in (None, NOT_A_CASE)]
    if not case_files:
        return Labels(by_id)
    check_alike(case_files)
    records = _read_cases(case_files, by_id)
    return Labels(by_id, records, case_files[0].layout.recipe, tuple(file.path for file in case_files))


def _label_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        if path.suffix.lower() == ".ccr" and not case_file_type(path):
            raise InputError(f"{path}: a case file has its case type in its name, as in labelN9.ccr")
        yield path
        return
    files = [
        file for file in files_in(path) if file.name.lower().endswith(_TABLE_SUFFIXES) or case_file_type(file)
    ]
    if not files:
        raise InputError(
            f"{path}: no labels table (.csv, .tsv, .parquet) or case file (…labelN9.ccr) is in it"
        )
    # What `simulate` writes beside its labels is for judging a model, and must not teach one.
    yield from (file for file in files if file.name != "truth.csv" or path / "labels.csv" not in files)


def _read_cases(files: list[CcrFile], by_id: dict[str, list[Label]]) -> Batch | None:
    """Add the files' labels to `by_id`, and return their records."""
    slots = max(file.layout.slots for file in files)
    if sum(file.records for file in files) * (slots + files[0].layout.prefix_bytes) > MAX_CASE_FILE_BYTES:
        largest = max(files, key=lambda file: file.records)
        raise InputError(f"{largest.path}: case files are over the limit of {MAX_CASE_FILE_BYTES >> 30} GiB")
    batches = []
    for file in files:
        for batch in file.batches():
            batches.append(batch)
            for record_id in batch.ids.astype(str).tolist():
                _add_case(by_id.setdefault(record_id, []), record_id, case_file_type(file.path) or "")
    if not batches:
        return None
    records = Batch.join([with_slots(batch, slots) for batch in batches])
    firsts = np.sort(np.unique(records.ids, return_index=True)[1])
    return records[firsts[np.argsort(records.times_ms[firsts], kind="stable")]]


def _add_case(labels: list[Label], record_id: str, case_type: str) -> None:
    """A table knows when a case was labelled; a case file only adds the type."""
    cases = [place for place, label in enumerate(labels) if label.finding == Finding.CASE]
    for place in cases:
        labels[place] = labels[place]._replace(case_type=labels[place].case_type or case_type)
    if not cases:
        labels.insert(0, Label(record_id, Finding.CASE, case_type))
