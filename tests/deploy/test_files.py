"""The deployment's files, checked by their own tools and against the code."""

import json
import re
import tomllib

import kubernetes_validate
import pytest
import yaml

from ccrwatch.worker.cli.live import review
from ccrwatch.worker.monitoring.server import USUAL_PORT
from ccrwatch.worker.runtime.stop import Cause
from ccrwatch.worker.settings import load_settings
from tests.deploy.prometheus import RULES, alert_queries
from tests.deploy.tools import DEPLOY, output_of
from tests.kafka.deployment import ROOT

OPERATORS_KINDS = {"ScaledObject", "ServiceMonitor"}  # their schemas come with KEDA and Prometheus's operator


def manifests(folder):
    built = output_of("kubectl", "kustomize", DEPLOY / "kubernetes" / folder)
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(built)}


@pytest.mark.parametrize("version", ["1.28", "1.36"])
@pytest.mark.parametrize("folder", ["base", "autoscaled"])
def test_the_manifests_fit_the_schemas_of_kubernetes(folder, version):
    built = manifests(folder)
    assert built.keys() - OPERATORS_KINDS == {"ConfigMap", "Deployment", "PodDisruptionBudget", "Service"}
    for kind in built.keys() - OPERATORS_KINDS:
        kubernetes_validate.validate(built[kind], version, strict=True)


def test_the_manifests_agree_with_each_other_and_the_image():
    built, dockerfile = manifests("autoscaled"), (ROOT / "Dockerfile").read_text()
    specs = {kind: manifest.get("spec") for kind, manifest in built.items()}
    pod = specs["Deployment"]["template"]
    (container,) = pod["spec"]["containers"]
    assert specs["Service"]["selector"] == pod["metadata"]["labels"]
    assert specs["PodDisruptionBudget"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert specs["ServiceMonitor"]["selector"]["matchLabels"] == built["Service"]["metadata"]["labels"]
    assert specs["ScaledObject"]["scaleTargetRef"]["name"] == built["Deployment"]["metadata"]["name"]
    assert "replicas" not in specs["Deployment"]
    assert f"CCRWATCH_METRICS=0.0.0.0:{container['ports'][0]['containerPort']} " in dockerfile
    assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in dockerfile
    assert specs["Service"]["publishNotReadyAddresses"]
    assert not pod["spec"]["enableServiceLinks"]


@pytest.mark.parametrize("version", ["1.28", "1.36"])
def test_the_review_page_is_reached_only_through_its_pods_proxy(version):
    built = manifests("review")
    for manifest in built.values():
        kubernetes_validate.validate(manifest, version, strict=True)
    pod = built["Deployment"]["spec"]["template"]
    page, proxy = pod["spec"]["containers"]
    given = review.command.make_context("review", page["args"][1:]).params
    assert (given["address"], given["proxies"]) == ("127.0.0.1:8464", ("127.0.0.1",))
    assert f"--upstream=http://{given['address']}/" in proxy["args"]
    assert built["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert [port["targetPort"] for port in built["Service"]["spec"]["ports"]] == [proxy["ports"][0]["name"]]
    assert pod["metadata"]["labels"] != manifests("base")["Service"]["spec"]["selector"]


@pytest.mark.parametrize("folder", ["base", "review"])
def test_the_manifests_name_this_versions_image(folder):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    container = manifests(folder)["Deployment"]["spec"]["template"]["spec"]["containers"][0]
    assert container["image"] == f"ccrwatch:{version}"


def test_the_monitor_is_labelled_for_the_usual_stack_and_no_data_is_not_taken_for_no_lag():
    built = manifests("autoscaled")
    assert built["ServiceMonitor"]["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    assert built["ScaledObject"]["spec"]["triggers"][0]["metadata"]["ignoreNullValues"] == "false"


def test_compose_publishes_only_on_loopback_and_mounts_files_that_exist():
    config = output_of("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    services = json.loads(config)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all((ROOT / mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    bootstrap = load_settings({}, services["worker"]["environment"], None).bootstrap
    assert f"://{bootstrap}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_prometheus_of_compose_loads_the_rules_and_looks_for_the_workers(tmp_path):
    for file in (DEPLOY / "compose" / "prometheus.yml", RULES):
        (tmp_path / file.name).write_text(file.read_text())
    report = output_of("promtool", "check", "config", tmp_path / "prometheus.yml")
    assert f"{len(alert_queries())} rules found" in report
    (job,) = yaml.safe_load((tmp_path / "prometheus.yml").read_text())["scrape_configs"]
    assert job["dns_sd_configs"][0]["port"] == USUAL_PORT


def test_every_alert_fires_in_a_unit_test():
    cases = RULES.with_suffix(".test.yml")
    output_of("promtool", "test", "rules", cases)
    checks = [
        check for case in yaml.safe_load(cases.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == alert_queries().keys()


def test_the_runbook_has_an_entry_for_every_alert_and_every_cause_of_a_stop():
    runbook = (ROOT / "docs" / "runbook.md").read_text()
    assert set(re.findall(r"^### (Ccrwatch\w+)", runbook, re.MULTILINE)) == alert_queries().keys()
    assert set(re.findall(r"^\| `([a-z_]+)` \|", runbook, re.MULTILINE)) == set(Cause)
