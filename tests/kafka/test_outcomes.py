"""What really happened: `alerts`, `show`, `report`, and chargebacks through `label`."""

import csv
import io
import json

import msgpack
import polars as pl
import pytest

from ccrwatch.ingest.times import format_time
from ccrwatch.worker.kafka.messages.cases import parse_cases
from tests.bank import Bank
from tests.commands import ccrwatch
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.faults import actions
from tests.kafka.flagged import flagged

MARKUP = "<script>alert(1)</script>"


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def shop(bootstrap, tmp_path_factory):
    """A deployment that has scored raw payments, which have card numbers and markup in them."""
    folder = tmp_path_factory.mktemp("shop")
    ccrwatch("simulate", "-o", folder, "--records", 8000, "--features", 5, "--days", 20, "--case-rate", 0.02)
    for name in ("history", "live", "payments"):
        table = pl.read_csv(folder / "raw" / f"{name}.csv")
        card = "4" + (pl.col("card").cast(str).hash() % 10**15).cast(str).str.zfill(15)
        table.with_columns(card=card, shop=pl.lit(MARKUP)).write_csv(folder / f"{name}.csv")
    history = [folder / "history.csv", "--labels", folder / "raw" / "labels.csv"]
    roles = ["--id", "id", "--time", "time", "--entity", "card", "--amount", "amount", "--carry", "shop"]
    ccrwatch("recipe", *history, *roles, "-o", folder / "recipe.json")
    ccrwatch(
        "fit", *history, "--recipe", folder / "recipe.json", "--alerts-per-day", 9, "-o", folder / "model"
    )
    deployment = Deployment(bootstrap, folder)
    topic = f"{deployment.name}-payments"
    try:
        deployment.ccrwatch("init", "--events", topic, "--partitions", 2)
        deployment.ccrwatch("promote", folder / "model")
        deployment.ccrwatch("warm", *history)
        live = pl.read_csv(folder / "live.csv").to_dicts()
        deployment.produce(topic, [{"value": json.dumps(row), "partition": 0} for row in live])
        deployment.start()
        deployment.drain_events(topic, len(live))
        yield deployment
    finally:
        deployment.close()


def test_chargebacks_and_verdicts_reach_the_lists_the_report_and_the_metrics(shop):
    folder, events = shop.folder, shop.events()
    rows = {row["id"]: row for row in pl.read_csv(folder / "payments.csv").to_dicts()}
    alerts = [each for each in events if each["alert"]]
    reviews = [each["id"] for each in alerts if not each["repeat"]]
    caught, genuine = reviews[:3], reviews[3]
    missed, old = [each["id"] for each in events if not each["alert"]][-2:], next(iter(rows))
    lines = ["Ref No.;Chargeback Date;Reason Code;3DS"]
    for number, each in enumerate([*caught, *missed, old, "unknown", "4111111111111111", "", "réf"]):
        lines.append(f"{each};{20 + number // 2}.02.2025;10.4 - Other Fraud;{'YN'[number % 2]}")
    (folder / "feb.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    label = ["label", "--labels", folder / "feb.csv", "--id", "Ref No.", "--time", "chargeback date"]

    assert "would publish 5 case verdicts" in shop.ccrwatch(*label, "--dry-run", fails=True).stdout
    assert not shop.read(shop.topics.cases)
    result = shop.ccrwatch(*label, "--history", folder / "payments.csv", "--by", "scheme", fails=True)
    assert "published 6 case verdicts" in result.stdout
    assert pl.read_csv(folder / "feb.unmatched.csv")["id"].to_list() == ["unknown", "****1111", None, "réf"]
    sent = {each.key().decode(): dict(each.headers()) for each in shop.read(shop.topics.cases)}
    assert sent[caught[0]]["labelled-at"] == b"2025-02-20T00:00:00Z"
    for record_id, headers in sent.items():
        assert json.loads(headers["context"])["card"] == f"****{str(rows[record_id]['card'])[-4:]}"
        assert (headers["case-type"], headers["by"], bool(headers["details"])) == (b"10.4", b"scheme", True)
    shop.ccrwatch("label", genuine, "--verdict", "cleared", "--by", "Ann", "--note", "rang her")

    listed = {each["id"]: each for each in objects(shop.ccrwatch("alerts", "--format", "json"))}
    assert listed.keys() == {each["id"] for each in alerts}
    assert (listed[genuine]["verdict"], listed[genuine]["by"]) == ("cleared", "Ann")
    still_open = csv.DictReader(io.StringIO(shop.ccrwatch("alerts", "--open", "--format", "csv").stdout))
    assert {row["id"] for row in still_open} == listed.keys() - {*caught, genuine}
    shown = shop.ccrwatch("show", genuine).stdout
    assert all(each in shown for each in ("cleared by Ann at", "rang her", f"{rows[genuine]['amount']:g}"))
    assert "case 10.4 by scheme" in shop.ccrwatch("show", missed[0]).stdout
    assert "no alert or verdict has the id" in shop.ccrwatch("show", "unknown", fails=True).stderr

    (report,) = objects(shop.ccrwatch("report", "--format", "json", "-o", folder / "report.html"))
    counts = [report[name] for name in ("alerts", "open", "caught", "missed", "earlier_cases")]
    assert counts == [len(alerts), len(reviews) - 4, 3, 2, 1]
    assert (report["precision"]["value"], report["alerts_unreviewed"]) == (0.75, len(alerts) - 4)
    for name, ids in (("money_caught", caught), ("money_missed", missed)):
        assert report[name] == pytest.approx(sum(rows[each]["amount"] for each in ids))
    (recent,) = objects(shop.ccrwatch("report", "--last", "2d", "--format", "json"))
    assert (recent["caught"], recent["missed"]) == (0, 2)
    assert recent["alerts"] == sum(format_time(each["time"]) >= recent["start"] for each in alerts) > 0
    page, text = (folder / "report.html").read_text(), shop.ccrwatch("report").stdout
    assert ("&lt;script&gt;" in page, MARKUP in page, "75.0%" in text) == (True, False, True)
    written = page + text + shown + shop.ccrwatch("alerts").stdout + result.output
    assert not any(str(row["card"]) in written for row in rows.values())

    worker = shop.workers[0]
    wait_for(lambda: worker.metric("ccrwatch_precision_ratio") == 0.75, "the precision")
    assert worker.metric("ccrwatch_open_reviews") == len(reviews) - 4
    assert "skipping" not in worker.log


def test_records_of_an_earlier_recipe_are_labelled_and_the_learner_passes_over_them(deploy, bank, tmp_path):
    other, deployment = Bank.simulate(tmp_path, 4000, 60, "--case-rate", 0.02), deploy(1, bank.model)
    old = [each | {"headers": {"details": b"\xff"}} for each in bank.messages(0, 100)]
    new = [each | {"headers": {"recipe": other.layout.recipe}} for each in other.messages(100, 200)]
    deployment.produce(deployment.topics.transactions, old)
    worker = deployment.start()
    deployment.drain()
    deployment.produce(deployment.topics.transactions, new)
    deployment.ccrwatch("promote", other.model, "--force")
    deployment.ccrwatch("label", bank.ids()[0])
    deployment.ccrwatch("label", other.ids()[100], "--at", "0:100")
    messages = deployment.read(deployment.topics.cases)
    assert [dict(each.headers())["recipe"].decode() for each in messages] == [
        bank.layout.recipe,
        other.layout.recipe,
    ]
    case = parse_cases(messages, other.layout, 1)[0]
    assert (case.is_of_other_recipe, case.details) == (True, b"\xff")
    assert (case.verdict.id, case.verdict.time_ms) == (bank.ids()[0], bank.records.times_ms[0])
    wait_for(lambda: (note := deployment.learner()) and note.cases_offset >= 3, "both verdicts to be read")
    assert worker.metric("ccrwatch_verdicts_total", verdict="skipped") == 0
    assert "skipping" not in worker.log


def test_a_file_of_many_ids_is_matched_in_the_input_and_in_a_ccr_history(deploy, bank, tmp_path):
    deployment, ids = deploy(3, bank.model), bank.ids(0, 3000)
    deployment.produce(deployment.topics.transactions, bank.messages(1000, 3000))
    (tmp_path / "ids.csv").write_text("\n".join(["id", *ids]))
    result = deployment.ccrwatch("label", "--labels", tmp_path / "ids.csv", fails=True)
    assert "published 2,000 case" in result.stdout
    again = ["label", "--labels", tmp_path / "ids.unmatched.csv", "--history", bank.live]
    assert "published 1,000 case" in deployment.ccrwatch(*again).stdout
    sent = {each.key(): each.value() for each in deployment.read(deployment.topics.cases)}
    assert sent == {each["key"]: each["value"] for each in bank.messages(0, 3000)}


def test_alerts_from_before_the_flagged_topic_are_listed_whenever_init_ran(deploy, bank):
    deployment, ids = deploy(0), bank.ids()
    alerts = [
        {"key": each["key"], "value": each["value"]} for each in (flagged(bank, row) for row in range(3))
    ]
    plain = msgpack.packb(msgpack.unpackb(alerts[0]["value"]) | {"id": "plain", "alert": False, "offset": 9})
    actions.create_topic(deployment, deployment.topics.alerts, 2)
    deployment.produce(deployment.topics.alerts, [alerts[0], {"value": plain}])
    assert "copied 1 earlier alert" in deployment.ccrwatch("init", "--partitions", 1).stdout
    deployment.produce(deployment.topics.alerts, alerts[1:])  # an old worker is still running
    deployment.produce(deployment.topics.flagged, [flagged(bank, 2)])

    def listed():
        return [each["id"] for each in objects(deployment.ccrwatch("alerts", "--format", "json"))]

    assert listed() == ids[:3]
    assert "copied 1 earlier alert" in deployment.ccrwatch("init").stdout
    assert "copied" not in deployment.ccrwatch("init").stdout
    assert listed() == ids[:3]
