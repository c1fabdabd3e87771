"""Programs that only the deployment's tests need."""

import os
import shutil
import subprocess

import pytest

from tests.kafka.deployment import ROOT

DEPLOY = ROOT / "deploy"


def need(program):
    if not shutil.which(program):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"`{program}` is not on PATH")
    return program


def output_of(program, *arguments, stdin=None):
    done = subprocess.run([need(program), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
