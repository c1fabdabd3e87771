import numpy as np
import pytest

from ccrwatch.ingest import source as source_module
from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr import files
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.source import Source
from tests.ingest.samples import START_MS, contents, make_batch, write_ccr

HISTORY = make_batch(37)
EXTRA = make_batch(5, prefix="case", start_ms=START_MS - 500, step_ms=11_000)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_BYTES", 400)
    write_ccr(tmp_path / "day9.ccr", HISTORY[:20])
    write_ccr(tmp_path / "day10.ccr", HISTORY[20:])
    write_ccr(tmp_path / "labelA1.ccr", Batch.join([EXTRA, HISTORY[7:9], EXTRA[:1]]))
    return tmp_path


def test_case_records_join_a_folders_files_by_time_once_each(folder):
    source = Source([folder], labels=read_labels([folder]))
    expected = sorted(contents([HISTORY, EXTRA]), key=lambda record: record[1])
    assert contents(source.batches()) == contents(source.batches()) == expected
    assert source.records == len(expected)


@pytest.mark.parametrize("bound", ["0%", "29.8%", "60%", "100%", "2025-01-01T00:00:21Z"])
def test_one_bound_splits_the_records_with_no_overlap_and_no_gap(folder, bound):
    labels = read_labels([folder])
    parts = Source([folder], labels=labels, stop=bound), Source([folder], labels=labels, start=bound)
    before, after = (contents(part.batches()) for part in parts)
    assert before + after == contents(Source([folder], labels=labels).batches())
    assert [part.records for part in parts] == [len(before), len(after)]


def test_a_percentage_counts_records_and_a_time_holds_in_any_order(tmp_path):
    shuffled = make_batch(100)[np.random.default_rng(0).permutation(100)]
    path = write_ccr(tmp_path / "a.ccr", shuffled)
    assert contents(Source([path], stop="29%").batches()) == contents([shuffled[:29]])
    early = shuffled[shuffled.times_ms < START_MS + 10_000]
    assert contents(Source([path], stop="2025-01-01T00:00:10").batches()) == contents([early])


def test_the_records_between_times_are_estimated_in_large_files(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "_COUNTED_BYTES", 0)
    source = Source([write_ccr(tmp_path / "a.ccr", make_batch(5000))], start=START_MS + 1_000_000)
    assert source.records == pytest.approx(4000, abs=20)


@pytest.mark.parametrize("name", ["day11.ccr", "labelB2.ccr"])
def test_a_file_of_another_recipe_is_refused(folder, name):
    write_ccr(folder / name, HISTORY, recipe="other")
    with pytest.raises(InputError, match="binned by recipe"):
        Source([folder], labels=read_labels([folder]))


@pytest.mark.parametrize(("start", "stop"), [("60", None), ("101%", None), ("60%", "40%")])
def test_a_senseless_range_is_refused(folder, start, stop):
    with pytest.raises(InputError, match=start):
        Source([folder], start=start, stop=stop)
