"""This CPU gives the bits that were recorded on x86-64. `make arm` runs it on an emulated arm64."""

import json

import pytest

from tests.arm.runs import DIGESTS, RUNS


@pytest.mark.parametrize("name", RUNS)
def test_a_seeded_run_gives_its_recorded_bits(name):
    advice = "if the arithmetic was meant to change, run `python -m tests.arm.runs`"
    assert RUNS[name]() == json.loads(DIGESTS.read_text())[name], advice
