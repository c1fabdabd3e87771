"""Recipes of earlier releases keep their names and their codes."""

import json
from pathlib import Path

import polars as pl
import pytest

from ccrwatch.ingest.recipe.encoding import Settings
from ccrwatch.ingest.recipe.rules import read_recipe
from ccrwatch.worker.jobs.tables import write_records
from tests.worker.released.tables import write_table

SAMPLES = sorted(Path(__file__).parent.glob("*/*.recipe.json"))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: "/".join(path.parts[-2:]))
def test_a_released_recipe_writes_the_records_that_it_did(path, tmp_path):
    kind = path.name.split(".")[0]
    then = path.with_name(f"{kind}.records").read_bytes()
    table = write_table(tmp_path / f"table.{kind}")
    write_records(table, path, tmp_path / "now.ccr", None, Settings())
    assert (tmp_path / "now.ccr").read_bytes() == then

    copy = read_recipe(tmp_path / "now.recipe.json")
    assert copy.name == json.loads(path.read_text())["name"]
    rows = pl.read_parquet(table) if kind == "parquet" else pl.read_csv(table, infer_schema=False)
    assert b"".join(map(copy.encode_row, rows.iter_rows(named=True))) == then[256:]
