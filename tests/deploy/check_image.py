"""The real image, as its user, against a real broker. `make image` runs this, and `make test` does not.

Commands outside the image, the audit among them, run on kernels that were compiled for this very CPU.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from tests.bank import Bank
from tests.deploy.containers import Image
from tests.deploy.tools import need
from tests.kafka.conftest import bootstrap, deploy, kafka_installed  # noqa: F401 - fixtures
from tests.kafka.deployment import wait_for
from tests.kafka.raw import init_with_events, send

PYTHON = "/opt/ccrwatch/venv/bin/python"
OLD_CPU = "Nehalem"  # of 2008: the oldest that numpy's wheels run on
only_on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="there is one set of kernels here")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with closing(Image(tmp_path_factory.mktemp("image"))) as image:
        image.build(os.environ.get("BASE"))
        yield image


@pytest.fixture
def deployment(request):
    return request.getfixturevalue("deploy")(0)


def kernels(log, what):
    """The set and the name of each kernel that was "loaded from" the cache, or compiled and "saved to" it."""
    return set(re.findall(rf"data {what} '/tmp/ccrwatch-kernels-(\S+)-\w+-10001/\S+/(\S+)'", log.read_text()))


def best_set():
    return "x86-64-v3" if " avx2 " in Path("/proc/cpuinfo").read_text() else "generic"


def assert_nothing_compiled(log, expected_set):
    assert not kernels(log, "saved to")
    assert {each for each, _ in kernels(log, "loaded from")} == {expected_set}


def work(image, deployment, title, finish, program=("ccrwatch",), files=(), expected_set=None):
    """One container's life, from its start to a commit of what waits, and then through `finish`."""
    before = sum(max(each, 0) for each in deployment.committed().values())
    with image.serving(*program, "run", *deployment.flags, "--metrics", 0, files=files) as log:
        started = time.monotonic()
        wait_for(
            lambda: sum(max(each, 0) for each in deployment.committed().values()) > before, "a commit", 600
        )
        seconds = time.monotonic() - started
        finish()
    compiled = ", ".join(sorted(name for _, name in kernels(log, "saved to"))) or "none"
    print(f"\n{title}: first commit after {seconds:.1f} s; kernels compiled: {compiled}")
    return log, expected_set or best_set()


def deploy_raw_events(deployment, payments):
    topic = init_with_events(deployment, 1, "--partitions", 3)
    deployment.ccrwatch("promote", payments.model, "--rules", payments.rules)
    deployment.ccrwatch("warm", payments.folder / "history.csv", "--labels", payments.labels)
    return topic, payments.live.drop("day", "case").to_dicts()


def label(deployment, labels, scored_ids):
    due = deployment.folder / "due.csv"
    pl.read_csv(labels, infer_schema=False).filter(pl.col("id").is_in(scored_ids)).write_csv(due)
    deployment.ccrwatch("label", "--labels", due)


def test_it_runs_as_a_user_who_cannot_change_it(image):
    assert image.output("sh", "-c", "id -u; find /opt/ccrwatch -writable") == "10001"


@pytest.mark.parametrize("method", ["default", "thesis", "features"])
def test_it_scores_records_and_learns_through_a_restart(image, deployment, bank, method):
    def label_and_drain():
        deployment.drain()
        label(deployment, bank.labels, bank.ids(0, 6000))
        wait_for(lambda: (note := deployment.learner()) and note.verdicts, "the learner")

    deployment.ccrwatch("init", "--partitions", 3)
    deployment.ccrwatch("promote", bank.model_by(method))
    deployment.produce(deployment.topics.transactions, bank.messages(0, 6000))
    first = work(image, deployment, f".ccr, {method}", label_and_drain)
    deployment.produce(deployment.topics.transactions, bank.messages(6000))
    second = work(image, deployment, f".ccr, {method}, restarted", deployment.drain)
    deployment.assert_scored_once(bank.ids())
    assert_nothing_compiled(*first)
    assert_nothing_compiled(*second)


def test_it_scores_raw_events_with_rules_through_a_restart_and_serves_the_review_page(
    image, deployment, card_payments
):
    topic, events = deploy_raw_events(deployment, card_payments)
    send(deployment, topic, events[:3000])
    first = work(image, deployment, "JSON", lambda: deployment.drain_events(topic, 3000))
    label(deployment, card_payments.labels, [each["id"] for each in events[:3000]])
    send(deployment, topic, events[3000:])
    second = work(image, deployment, "JSON, restarted", lambda: deployment.drain_events(topic, len(events)))
    deployment.assert_scored_once([each["id"] for each in events])
    alert = next(each for each in deployment.events() if each.get("rule") == "large")

    with image.serving("ccrwatch", "review", *deployment.flags, "--listen", "127.0.0.1:0") as log:
        url, token = wait_for(
            lambda: re.search(r"(http://\S+/)\?(token=\S+)\n", log.read_text()), "the link"
        ).groups()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages = {
            path: opener.open(f"{url}{path}?{token}&id={alert['id']}").read().decode()
            for path in ("", "review", "values", "report.html", "static/queue.js", "static/icon.svg")
        }
    assert alert["id"] in pages["review"]
    assert not kernels(log, "saved to")
    assert_nothing_compiled(*first)
    assert_nothing_compiled(*second)


@only_on_x86
def test_it_scores_raw_events_on_a_cpu_without_avx(image, deployment, card_payments):
    qemu = Path(shutil.which(need("qemu-x86_64-static")))
    launch = [PYTHON, "/opt/ccrwatch/bin/with-kernels", "/opt/ccrwatch/venv/bin/ccrwatch"]
    topic, events = deploy_raw_events(deployment, card_payments)
    send(deployment, topic, events[:1500])
    ran = work(
        image,
        deployment,
        f"JSON, on an emulated {OLD_CPU}",
        lambda: deployment.drain_events(topic, 1500),
        program=[f"/mnt/{qemu.name}", "-cpu", OLD_CPU, *launch],
        files=[qemu],
        expected_set="generic",
    )
    deployment.assert_scored_once([each["id"] for each in events[:1500]])
    assert_nothing_compiled(*ran)


def test_each_set_of_kernels_gives_the_bits_of_those_compiled_for_this_cpu(image, tmp_path):
    bank = Bank.simulate(tmp_path / "bank", 400_000, 100, "--days", 40)
    bank.model_by("default")
    subprocess.run(["chmod", "-R", "a+rX", bank.folder], check=True)
    script, digests = Path(__file__).with_name("time_kernels.py"), set()
    print("\n| kernels | scoring, records a second | backtest, records a second |\n|---|---|---|")
    for title, program, environment in (
        ("compiled for this CPU", PYTHON, {}),
        (best_set(), "with-kernels", {}),
        ("generic", "with-kernels", {"NUMBA_CPU_NAME": "generic"}),
    ):
        said = image.output(
            program, f"/mnt/{script.name}", "/mnt/bank", files=[script, bank.folder], environment=environment
        )
        digest, scoring, backtest = json.loads(said)
        print(f"| {title} | {scoring:,.0f} | {backtest:,.0f} |")
        digests.add(digest)
    assert len(digests) == 1
