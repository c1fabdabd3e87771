"""TLS, SASL/SCRAM and ACLs, on a broker that demands all three."""

import json
import re
import secrets
import time
from contextlib import closing
from functools import cached_property

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from ccrwatch.ingest.times import parse_time_ms
from tests.commands import ccrwatch
from tests.deploy.tools import DEPLOY, output_of
from tests.kafka import signer
from tests.kafka.broker import Broker, free_port
from tests.kafka.deployment import ROOT, Deployment, WorkerProcess, wait_for
from tests.kafka.faults.actions import create_topic
from tests.kafka.review.process import PageProcess, fetch

OPERATIONS = {
    "R": AclOperation.READ,
    "W": AclOperation.WRITE,
    "D": AclOperation.DESCRIBE,
    "C": AclOperation.DESCRIBE_CONFIGS,
    "N": AclOperation.CREATE,
    "S": AclOperation.ALTER_CONFIGS,
    "A": AclOperation.ALTER,
}


def documented_grants(tables=1):
    """By command, each grant as its column and its word in the manual. The second table is for raw events."""
    section = (ROOT / "docs" / "deployment.md").read_text().partition("# Least ACLs")[2].replace("`", "")
    grants = {}
    for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[:tables]:
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for commands, *cells in rows:
            words = [
                (column, word)
                for column, cell in zip(header[1:], cells, strict=True)
                for word in cell.split()
            ]
            for command in commands.split(", "):
                grants.setdefault(command, set()).update(words)
    return grants


def certificate(folder, name):
    key, public = folder / f"{name}.key", folder / f"{name}.crt"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    output_of(
        "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", public, *subject
    )
    return key, public


class GuardedBroker:
    """Users come in by TLS and SCRAM. The tests look on through the plain listener, as a super user."""

    def __init__(self, folder):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        key, self.certificate = certificate(folder, "broker")
        (folder / "keystore.pem").write_text(key.read_text() + self.certificate.read_text())
        self.broker = broker = Broker()
        listeners = f"PLAINTEXT://{broker.bootstrap},SASL_SSL://{self.address}"
        broker.properties = {
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{broker.controller_port}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "keystore.pem",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            # A connection then ends with its token.
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.broker.bootstrap, "log_level": 0})

    def new_user(self, deployment, grants):
        """Returns a folder like the Kubernetes Secret, with the manifests' own settings file beside it."""
        name, password = f"user-{secrets.token_hex(4)}", secrets.token_urlsafe()
        admin = self.admin
        if grants:
            for done in admin.create_acls([binding(name, deployment, *each) for each in grants]).values():
                done.result()
        # Brokers learn of changes in order, so once they know the user they know the grants.
        kind = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion(name, kind, password.encode())])
        wait_for(lambda: not admin.describe_user_scram_credentials([name])[name].exception(), "the user")

        folder = self.folder / name
        folder.mkdir()
        (folder / "username").write_text(name)
        (folder / "password").write_text(password + "\n")
        (folder / "ca.crt").write_text(self.certificate.read_text())
        settings = (DEPLOY / "kubernetes" / "base" / "ccrwatch.toml").read_text()
        settings = settings.replace("/etc/kafka-credentials", str(folder)).replace("kafka:9093", self.address)
        (folder / "ccrwatch.toml").write_text(f'name = "{deployment.name}"\n{settings}')
        return folder


def binding(user, deployment, column, word):
    pattern, operation = ResourcePatternType.LITERAL, OPERATIONS.get(word, AclOperation.WRITE)
    if column == "group":
        kind, name = ResourceType.GROUP, deployment.name
    elif column == "transactional id":
        kind, name = ResourceType.TRANSACTIONAL_ID, deployment.name + word
        pattern = ResourcePatternType.PREFIXED if word.endswith("-") else pattern
    else:
        kind, name = ResourceType.TOPIC, f"{deployment.name}.{column}"
    return AclBinding(kind, name, pattern, f"User:{user}", "*", operation, AclPermissionType.ALLOW)


def as_user(user, *arguments, fails=False):
    return ccrwatch(*arguments, "--config", user / "ccrwatch.toml", fails=fails)


def start_as(user, deployment, *arguments):
    flags = ["--config", user / "ccrwatch.toml", "--metrics", 0, *arguments]
    deployment.workers.append(WorkerProcess(flags, user / f"worker-{len(deployment.workers)}.log"))
    return deployment.workers[-1]


def review(user, deployment, missed_id):
    """Each thing that the page asks of Kafka: a verdict, a search for a record, and the models."""
    alert = next(event for event in deployment.events() if event["alert"])
    with PageProcess("--config", user / "ccrwatch.toml") as page:
        link = page.await_link()
        wait_for(lambda: json.loads(fetch(link, "status"))["is_loaded"], lambda: fetch(link, "status"))
        verdict = {"review": alert["id"], "decision": "genuine", "seen": 2**62}
        assert json.loads(fetch(link, "verdict", verdict))["state"] == "genuine"
        assert "1 payment matched" in fetch(link, "missed", form={"ids": missed_id})
        wait_for(lambda: "has learned from" in fetch(link, "figures"), lambda: fetch(link, "figures"))


@pytest.fixture(scope="module")
def guarded(kafka_installed, tmp_path_factory):
    guarded = GuardedBroker(tmp_path_factory.mktemp("guarded"))
    with guarded.broker:
        yield guarded


@pytest.fixture
def deployment(guarded, tmp_path):
    with closing(Deployment(guarded.broker.bootstrap, tmp_path)) as deployment:
        yield deployment


def test_every_command_works_over_tls_and_scram_with_only_its_documented_acls(
    guarded, deployment, bank, tmp_path
):
    unused = {command: guarded.new_user(deployment, each) for command, each in documented_grants().items()}
    users, source = dict(unused), deployment.topics.transactions

    def run(command, *arguments):
        unused.pop(command, None)
        return as_user(users[command], *command.split(), *arguments).stdout

    run("init", "--partitions", 1)
    guarded.admin.create_partitions([NewPartitions(source, 2)])
    wait_for(lambda: len(deployment.cluster.partitions(source)) == 2, "a second partition")
    assert "extended" in run("init")
    assert "now kept for 200 days" in run("init --retention", "200d")
    run("init --start", "earliest")
    run("publish", bank.write(tmp_path / "some.ccr", slice(0, 1500)))
    run("promote", bank.model)
    worker = start_as(unused.pop("run"), deployment, "-X", "debug=conf,security")
    deployment.drain()
    run("label", bank.ids()[0])
    deployment.produce(source, [{"value": b"junk"}, *bank.messages(1500, 2000)])
    deployment.drain()
    run("promote", bank.model, "--alerts-per-day", 30)
    assert "rolled back" in run("rollback")
    run("promote", bank.model, "--shadow")
    assert "trial passed" in run("promote", bank.fit("refit", "--seed", 1))
    assert "goes on from what it had learned" in run("rollback")
    assert "shadow" in run("models")
    assert "favour the live model" in run("compare")
    review(unused.pop("review"), deployment, bank.ids()[1])
    assert "1 member" in run("status")
    assert "truncated" in run("dead-letters")
    assert json.loads(run("alerts", "--day", "2025-01-13", "--top", 1, "--format", "json"))
    assert json.loads(run("show", bank.ids()[0], "--format", "json"))["verdict"] == "case"
    assert "period" in run("report")
    assert "may not copy" in run("init")
    assert "2,000 records" in run(
        "dump", "-o", tmp_path / "dump.ccr", "--labels-out", tmp_path / "labels.csv"
    )
    run("backtest", "--topic", source, "--model", bank.model)
    run("export", "-o", tmp_path / "exported")
    assert "audit passed: 2,000 events" in run("audit", "--strict")
    worker.stop()

    reset = ConsumerGroupTopicPartitions(deployment.name, [TopicPartition(source, 0, 0)])
    guarded.admin.alter_consumer_group_offsets([reset])[deployment.name].result()
    assert "no record is skipped or repeated" in run("recover")
    deployment.produce(source, bank.messages(2000, 2100))
    start_as(users["run"], deployment)
    deployment.drain()
    assert sorted(event["id"] for event in deployment.events()) == sorted(bank.ids(0, 2100))
    assert not unused
    assert "SCRAM-SHA-512" in worker.log
    assert (users["run"] / "password").read_text().strip() not in worker.log


def test_raw_events_need_only_the_documented_acls(guarded, deployment, payments, tmp_path):
    grants, topic = documented_grants(tables=2), f"{deployment.name}.payments"

    def run(command, *arguments):
        return as_user(guarded.new_user(deployment, grants[command]), command, *arguments).stdout

    create_topic(deployment, topic, 1)
    run("init", "--events", topic, "--partitions", 1)
    run("promote", payments.model)
    run("warm", *payments.past)
    run("publish", payments.folder / "live.csv")
    start_as(guarded.new_user(deployment, grants["run"]), deployment, "--dead-letter-run", 3)
    deployment.drain_events(topic, len(payments.live))
    run("label", payments.live[0]["id"])
    run("promote", payments.model, "--alerts-per-day", 5)
    run("rollback")
    assert f"audit passed: {len(payments.live):,} events" in run("audit", "--strict")
    run("dump", "-o", tmp_path / "events.parquet")
    run("backtest", "--topic", topic, "--model", payments.model)
    deployment.produce(topic, [{"value": b"junk"}] * 3)
    deployment.workers[0].wait_for_log("were all dead letters")
    assert "dead letters" in run("status")
    assert "goes on from the first raw event" in run("recover")


def test_a_worker_that_may_not_write_its_events_exits_and_commits_nothing(guarded, deployment, bank):
    deployment.ccrwatch("init", "--partitions", 1)
    deployment.ccrwatch("promote", bank.model)
    deployment.produce(deployment.topics.transactions, bank.messages(0, 100))
    grants = [("alerts", "D") if each == ("alerts", "W") else each for each in documented_grants()["run"]]
    worker = start_as(guarded.new_user(deployment, grants), deployment)
    assert worker.process.wait(60) == 1
    assert "Topic authorization failed" in json.loads(worker.log.splitlines()[-1])["message"]
    assert deployment.committed()[0] <= 0


@pytest.mark.slow
def test_a_worker_outlives_the_tokens_that_a_function_gives_it(guarded, deployment, bank):
    deployment.ccrwatch("init", "--partitions", 1)
    deployment.ccrwatch("promote", bank.model)
    user = guarded.new_user(deployment, documented_grants()["run"])
    flags = ["-Xsasl.mechanism=OAUTHBEARER", f"-Xsasl.oauthbearer.config={user.name}"]
    worker = start_as(user, deployment, *flags, "-Xoauth_cb=tests.kafka.signer:token")
    for start in (0, 100):
        time.sleep(signer.LIFE_S if start else 0)
        deployment.produce(deployment.topics.transactions, bank.messages(start, start + 100))
        deployment.drain()
    worker.stop()
    assert sorted(event["id"] for event in deployment.events()) == sorted(bank.ids(0, 200))


@pytest.mark.slow
def test_a_token_function_that_fails_is_named_with_its_cause(guarded, deployment):
    flags = ["-Xsasl.mechanism=OAUTHBEARER", "-Xoauth_cb=tests.kafka.signer:no_token"]
    error = as_user(guarded.new_user(deployment, []), "status", *flags, fails=True).stderr
    assert "oauth_cb gave no token and expiry: LookupError: no credentials were found" in error


def test_a_user_without_acls_is_told_which_topic_is_closed(guarded, deployment):
    deployment.ccrwatch("init", "--partitions", 1)
    error = as_user(guarded.new_user(deployment, []), "status", fails=True).stderr
    assert f"not authorized to describe {deployment.topics.transactions}" in error


def test_a_failure_to_connect_names_its_cause_within_30_seconds(guarded, deployment, tmp_path):
    user = guarded.new_user(deployment, [])
    (tmp_path / "wrong").write_text("not-the-password")
    faults = {
        f"-Xsasl.password.file={tmp_path / 'wrong'}": "Authentication failed",
        f"-Xssl.ca.location={certificate(tmp_path, 'stranger')[1]}": "certificate verify failed",
        "-Xsasl.mechanism=SCRAM-SHA-256": "SCRAM-SHA-512",
        "-Xsecurity.protocol=plaintext": "security.protocol",
        "-Xsecurity.protocol=ssl": "security.protocol",
        f"--bootstrap={guarded.broker.bootstrap}": "SSL_HANDSHAKE",
        f"--bootstrap=127.0.0.1:{free_port()}": "Connection refused",
    }
    # All at once, since several can only wait for the timeout.
    flags = ["--config", user / "ccrwatch.toml", "--metrics", 0]
    workers = [WorkerProcess([*flags, fault], tmp_path / f"{row}.log") for row, fault in enumerate(faults)]
    deployment.workers += workers
    for worker, cause in zip(workers, faults.values(), strict=True):
        assert worker.process.wait(120) == 1
        first, *_, last = map(json.loads, worker.log.splitlines())
        assert cause in last["message"]
        assert "127.0.0.1:" in last["message"]
        assert parse_time_ms(last["time"]) - parse_time_ms(first["time"]) < 30_000
        assert "not-the-password" not in worker.log
        assert (user / "password").read_text().strip() not in worker.log


def test_a_password_file_can_be_named_in_the_environment(guarded, deployment, monkeypatch):
    user = guarded.new_user(deployment, documented_grants()["init"])
    moved = (user / "password").replace(user / "moved")
    (user / "password").write_text("outdated")
    assert "Authentication failed" in as_user(user, "init", fails=True).stderr
    monkeypatch.setenv("CCRWATCH_KAFKA_SASL_PASSWORD_FILE", str(moved))
    assert "are ready" in as_user(user, "init", "--partitions", 1).stdout
    moved.unlink()
    assert f"{moved}: No such file" in as_user(user, "init", fails=True).stderr
