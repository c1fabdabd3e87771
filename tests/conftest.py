import pytest
from hypothesis import HealthCheck, settings

from tests.bank import Bank
from tests.payments import Payments

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bank(tmp_path_factory):
    """12,000 records of history and as many live, with 40 features, over 24 days."""
    return Bank.simulate(tmp_path_factory.mktemp("bank"), 24_000, 40, "--days", 24, "--case-rate", 0.02)


@pytest.fixture(scope="session")
def card_payments(tmp_path_factory):
    return Payments.simulate(tmp_path_factory.mktemp("payments"))
