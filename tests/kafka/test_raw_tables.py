"""Tables to a raw topic and back."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from tests.commands import ccrwatch

ROWS = 1500
ROLES = ["--id", "id", "--time", "time", "--amount", "amount", "--entity", "card.number", "--entity", "shop"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": [f"tx{row}" for row in range(ROWS)],
            "time": pl.from_epoch(pl.Series(1_735_689_600 + 1800 * rng.permutation(ROWS))),
            "card.number": 4_000_000_000_000_000 + 10_000 * rng.integers(30, size=ROWS),  # all end alike
            "shop": rng.choice(["a", "b", "c", None], ROWS).tolist(),
            "amount": rng.lognormal(3, 1, ROWS).round(2).astype(np.float32),
            "note": "=paid by 4111111111111111",
        }
    )
    frame.write_parquet("t.parquet")
    frame.filter(pl.col("amount") > 90).select("id").write_csv("labels.csv")
    ccrwatch(
        "try",
        "t.parquet",
        *ROLES,
        "--ignore",
        "note",
        "--labels",
        "labels.csv",
        "-o",
        "model",
        "--scores",
        "table.csv",
    )
    return frame.sort("time")


def test_a_published_table_is_backtested_and_dumped_as_itself(deploy, table):
    deployment = deploy(partitions=0)
    raw = f"{deployment.name}.raw"
    deployment.ccrwatch("init", "--partitions", 3, "--events", raw)
    deployment.ccrwatch("promote", "model")
    assert "published 1,350 events" in deployment.ccrwatch("publish", "t.parquet", "--to", "90%").stdout
    deployment.ccrwatch("publish", "t.parquet", "--from", "80%")
    sent = [json.loads(each.value()) for each in deployment.read(raw) if each.partition() == 0]
    times = list(dict.fromkeys(event["time"] for event in sent))
    assert times == sorted(times)
    late = {"id": 7, "time": "2026-01-01", "card": {"number": 4 * 10**15}, "amount": "lots", "new": [1]}
    deployment.produce(raw, [{"value": b"junk"}, {"value": json.dumps(late)}])

    common = "--model", "model", "--labels", "labels.csv", "--to", "2025-12-01", "--scores"
    result = deployment.ccrwatch("backtest", "--topic", raw, *common, "topic.csv")
    assert Path("topic.csv").read_text() == Path("table.csv").read_text()
    assert "Left out 150 events whose id had been sent before" in result.stderr

    for name, read in (
        ("dump.parquet", pl.read_parquet),
        ("dump.csv", partial(pl.read_csv, infer_schema=False)),
    ):
        assert "Left out 1 message with" in deployment.ccrwatch("dump", "-o", name).stderr
        dump = read(name)
        assert dump["id"].to_list() == [*table["id"], "7"]
        assert (dump["amount"][-1], dump["new"][-1]) == ("lots", "[1]")
        assert dump["card.number"].str.contains(r"^\*{4}0000-[a-p]{16}$").all()
        assert dump["card.number"].n_unique() == 30
        assert dump["note"][0] == "'" * name.endswith("csv") + "=paid by ****1111"
        ccrwatch("backtest", name, *common, "dumped.csv")
        assert Path("dumped.csv").read_text() == Path("table.csv").read_text()


def test_a_table_needs_a_raw_topic_to_go_to(deploy, tmp_path):
    (path := tmp_path / "t.csv").write_text("id,time\na,2025-01-01\n")
    assert "init --events" in deploy().ccrwatch("publish", path, fails=True).stderr


def test_a_later_recipe_takes_the_deployments_salt(deploy, table):
    deployment = deploy(partitions=0)
    deployment.ccrwatch("init", "--events", f"{deployment.name}.raw")
    deployment.ccrwatch("promote", "model")
    first = read_model(Path("model"))
    Path("later.json").write_text(replace(first.recipe, salt="another").to_json())
    Path("rules.toml").write_text('[[rule]]\nname = "a"\nnever = "shop == \'a\'"')
    options = "--recipe", "later.json", "--labels", "labels.csv", "--rules", "rules.toml"
    ccrwatch("fit", "t.parquet", *options, "-o", "later")
    assert "give --rules again" in deployment.ccrwatch("promote", "later", fails=True).stderr
    deployment.ccrwatch("promote", "later", "--rules", "rules.toml")
    with Reader(deployment.cluster) as reader:
        live = Feeds(reader).live_model()
    assert live.recipe == first.recipe
    assert live.policy.rules.names == ["a"]
