"""Running whole commands, and what they cost."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CCRWATCH = [sys.executable, "-c", "from ccrwatch.worker.cli.main import main; main()"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")

# A child's peak memory starts from its parent's, so a small process starts each command.
_MEASURE = """
import resource, subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def measure(command: Sequence[str], folder: Path) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command],
        cwd=folder,
        env=os.environ | ONE_THREAD,
        capture_output=True,
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    return Cost(*map(float, done.stdout.split()))


def ccrwatch(arguments: str, folder: Path) -> Cost:
    return measure([*CCRWATCH, *arguments.split()], folder)
