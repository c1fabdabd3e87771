"""A real Prometheus on loopback, and the queries that deploy/ puts to one."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager

import yaml

from tests.deploy.tools import DEPLOY, need
from tests.kafka.broker import free_port

RULES = DEPLOY / "prometheus" / "alerts.yml"
SELECTOR = re.compile(r"\b((?:ccrwatch_|process_)\w+|up\b)(\{[^}]*\})?")


def alert_queries():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    return {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


def dashboard_queries():
    text = (DEPLOY / "grafana" / "ccrwatch.json").read_text()
    for variable, value in {"$job": "ccrwatch", "$__rate_interval": "5m", "$__range": "1h"}.items():
        text = text.replace(variable, value)
    return [target["expr"] for panel in json.loads(text)["panels"] for target in panel.get("targets", [])]


def scaling_query():
    scaled = yaml.safe_load((DEPLOY / "kubernetes" / "autoscaled" / "scaled-object.yaml").read_text())
    return scaled["spec"]["triggers"][0]["metadata"]["query"]


@contextmanager
def scraping(urls, folder):
    """Yields a function from a query to its series, of which there are none until Prometheus is up."""
    address = f"127.0.0.1:{free_port()}"
    targets = [url.removeprefix("http://") for url in urls]
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "ccrwatch", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
                return json.load(response)["data"]["result"]
        except urllib.error.URLError as error:
            if isinstance(error, urllib.error.HTTPError) and error.code != 503:
                raise AssertionError(f"{expression}: {error.read().decode()}") from error
            return []

    command = [need("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as server:
        try:
            yield query
        finally:
            server.kill()
