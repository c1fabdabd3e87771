import subprocess
import sys
from collections import Counter
from dataclasses import replace
from datetime import datetime
from html.parser import HTMLParser
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.labels import Label, read_labels, write_labels
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.replay import progress
from tests.worker.backtest.runs import backtest, write_records


def are_cases(bank):
    return np.isin(bank.ids(), list(read_labels([bank.labels]).by_id))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_the_figures_follow_from_the_scores_file(bank, usual):
    is_case, model = are_cases(bank), usual.model
    assert model["auc"]["value"] == pytest.approx(roc_auc_score(is_case, usual.scores))
    assert model["average_precision"]["value"] == pytest.approx(
        average_precision_score(is_case, usual.scores)
    )
    assert model["precision"]["value"] == pytest.approx(is_case[usual.alerts].mean())
    assert model["recall"]["value"] == pytest.approx(usual.alerts[is_case].mean())
    assert model["confusion"]["fpr"] == pytest.approx(usual.alerts[~is_case].mean())
    assert model["predicted_cases"] == pytest.approx(usual.scores.sum())
    assert {row["id"] for row in model["missed"]} == set(np.array(bank.ids())[is_case & ~usual.alerts])
    for row in model["thresholds"]:
        is_flagged = usual.scores >= row["threshold"]
        assert row["caught"] == is_case[is_flagged].sum()
        assert row["alerts_per_day"] == pytest.approx(is_flagged.sum() / usual.results["days"])
    for table in ("by_day", "by_type", "calibration"):
        assert sum(row["cases"] for row in model[table]) == is_case.sum()
    assert f"{model['caught']} of {is_case.sum()}" in usual.stdout
    assert "a lower bound" in usual.stdout


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
def test_days_are_those_of_the_budgets_zone(bank, tmp_path, zone):
    run = backtest(
        tmp_path, bank.live, "--model", bank.model, "--labels", bank.labels, "--zone", zone, "--frozen"
    )
    days = np.array(
        [str(datetime.fromtimestamp(ms / 1000, ZoneInfo(zone)).date()) for ms in bank.records.times_ms]
    )
    for key, rows in {
        "records": slice(None),
        "alerts": run.alerts,
        "caught": run.alerts & are_cases(bank),
    }.items():
        assert {day["day"]: day[key] for day in run.model["by_day"] if day[key]} == Counter(
            days[rows].tolist()
        )


def test_days_whose_labels_cannot_have_arrived_are_marked(bank, tmp_path):
    end_ms = int(bank.records.times_ms[-1])
    arrivals_ms = bank.records.times_ms + 3 * DAY_MS
    known = np.flatnonzero(are_cases(bank) & (arrivals_ms < end_ms))
    write_labels(
        tmp_path / "labels.csv", [Label(bank.ids()[row], labelled_at_ms=arrivals_ms[row]) for row in known]
    )
    run = backtest(
        tmp_path, bank.live, "--model", bank.model, "--labels", tmp_path / "labels.csv", report=True
    )
    assert [day["mature"] for day in run.model["by_day"]] == [True] * 9 + [False] * 3
    assert "not yet mature" in run.page


def test_the_latest_verdict_stands_and_cleared_alerts_count_as_reviewed(bank, tmp_path):
    ids, now_ms = bank.ids(0, 4), int(bank.records.times_ms[-1])
    labels = [Label(each, labelled_at_ms=now_ms) for each in ids]
    labels += [Label(each, Finding.CLEARED, "", now_ms + 1) for each in ids[1:3]]
    flags = [bank.write(tmp_path / "few.ccr", slice(4)), "--model", bank.model, "--threshold", 0]
    for last, unreviewed in [(Finding.WITHDRAWN, 1), (Finding.CLEARED, 0)]:
        write_labels(tmp_path / "labels.csv", [*labels, Label(ids[3], last, "", now_ms + 1)])
        model = backtest(tmp_path, *flags, "--labels", tmp_path / "labels.csv").model
        assert (model["cases"], model["alerts"], model["alerts_unreviewed"]) == (1, 4, unreviewed)
        assert model["precision_is_lower_bound"] == bool(unreviewed)


def test_drift_names_the_feature_that_moved(bank, usual, tmp_path):
    feature = int(usual.model["features"][0]["feature"][1:]) - 1
    codes = bank.records.codes.copy()
    codes[:, feature] = 0
    path = write_records(tmp_path / "moved.ccr", bank.layout, replace(bank.records, codes=codes))
    drift = backtest(tmp_path, path, "--model", bank.model, "--frozen").model["drift"]
    assert drift["largest"][0]["feature"] == usual.model["features"][0]["feature"]
    assert drift["moved_far"] == usual.model["drift"]["moved_far"] + 1


def test_the_page_is_whole_in_itself_and_the_same_on_every_run(bank, usual, tmp_path):
    page = Page(usual.page)
    assert page.tags["svg"] == 9
    assert not page.tags.keys() & {"script", "link", "img"}
    assert all(link.startswith("#") for link in page.links)
    assert usual.model["examples"][0]["reasons"][0]["feature"] in page.text
    again = backtest(tmp_path, bank.live, "--model", bank.model, "--labels", bank.labels, report=True)
    assert (again.page, again.stdout) == (usual.page, usual.stdout)


def test_users_text_stays_text(bank, tmp_path):
    ids = ["<script>alert(1)</script>", "=1+1", 'a,"b"', "007"]
    records = replace(bank.records[:4], ids=np.array(ids, "S36"))
    path = write_records(tmp_path / "<i>.ccr", bank.layout, records)
    (model := tmp_path / "<u>$x^$\x1b").write_bytes(bank.model.read_bytes())
    write_labels(tmp_path / "labels.csv", map(Label, ids[:3]))
    flags = ["--model", model, "--model", bank.model, "--labels", tmp_path / "labels.csv", "--threshold", 1]
    run = backtest(tmp_path, path, *flags, report=True)
    page = Page(run.page)
    assert not page.tags.keys() & {"script", "u"}
    assert all(text in page.text for text in (*ids[:3], "<i>.ccr", "<u>$x^$"))
    assert run.ids == [ids[0], "'=1+1", *ids[2:]]
    assert "\x1b" not in run.stdout


@pytest.mark.parametrize(
    ("records", "labelled", "note"),
    [(900, None, "No labels were given"), (900, "nobody", "such as 'nobody'"), (1, "first", "only 1")],
)
def test_too_few_labels_or_records_still_give_a_report(bank, tmp_path, records, labelled, note):
    write_labels(tmp_path / "labels.csv", [Label(bank.ids()[0] if labelled == "first" else "nobody")])
    flags = ["--model", bank.model, *(["--labels", tmp_path / "labels.csv"] if labelled else [])]
    run = backtest(tmp_path, bank.write(tmp_path / "few.ccr", slice(records)), *flags, report=True)
    assert note in run.stderr
    assert note in Page(run.page).text
    assert f"alerts     {run.alerts.sum()}," in run.stdout
    assert run.model["auc"] is None


def test_a_plain_backtest_loads_no_table_chart_or_template_library(bank):
    program = (
        "import sys; from ccrwatch.worker.cli.main import main; main(standalone_mode=False); "
        "sys.exit(' '.join(sys.modules.keys() & {'polars', 'matplotlib', 'jinja2', 'sklearn'}) or 0)"
    )
    arguments = ["backtest", bank.live, "--model", bank.model, "--frozen"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_progress_tells_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "monotonic", iter([0, 10, 40]).__next__)
    shown = progress.Progress()
    shown.show(1000, 0.1)
    shown.show(4000, 0.4)
    assert capsys.readouterr().err == " 40%  4,000 records, 0:01:00 left\n"
