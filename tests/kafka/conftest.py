import os

import pytest

from tests.kafka.broker import Broker, BrokerUnavailableError, kafka_jars
from tests.kafka.deployment import Deployment
from tests.kafka.raw import RawPayments, init_with_events
from tests.kafka.registry import SchemaRegistry, registry_jar


def fetch_or_skip(fetch):
    try:
        fetch()
    except BrokerUnavailableError as error:
        if os.environ.get("CI") == "true":
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def kafka_installed():
    fetch_or_skip(kafka_jars)


@pytest.fixture(scope="session")
def schema_registry():
    fetch_or_skip(registry_jar)
    with SchemaRegistry() as registry:
        yield registry


@pytest.fixture(scope="session")
def bootstrap(kafka_installed):
    """CCRWATCH_TEST_BOOTSTRAP names a broker that `make broker` has started, to save starting one."""
    if running := os.environ.get("CCRWATCH_TEST_BOOTSTRAP"):
        yield running
        return
    with Broker() as broker:
        yield broker.bootstrap


@pytest.fixture
def deploy(bootstrap, tmp_path):
    """Makes deployments with fresh topics, and ends their workers after the test."""
    made = []

    def make(partitions=2, model=None, bootstrap=bootstrap):
        deployment = Deployment(bootstrap, tmp_path)
        made.append(deployment)
        if partitions:
            deployment.ccrwatch("init", "--partitions", partitions)
        if model:
            deployment.ccrwatch("promote", model)
        return deployment

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture(scope="session")
def payments(tmp_path_factory):
    return RawPayments.simulate(tmp_path_factory.mktemp("payments"), 12_000)


@pytest.fixture
def raw(deploy, payments):
    """Makes a deployment of a frozen model that is fed raw events. Returns it and its raw topic."""

    def make(*flags, raw_partitions=1, warm=True):
        deployment = deploy(0)
        topic = init_with_events(deployment, raw_partitions, "--partitions", 2, *flags)
        deployment.ccrwatch("promote", payments.model, "--frozen")
        if warm:
            deployment.ccrwatch("warm", *payments.past)
        return deployment, topic

    return make
