"""Follow the Dockerfile without a container engine, then time the worker's start. Takes a few minutes.

    python -m tests.deploy.rehearse_image [PYTHON]

PYTHON stands in for the base image's. Run it as root: the worker then runs as the image's user, who
can write to none of its files, and must be able to read PYTHON.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bank import Bank
from tests.kafka.broker import Broker
from tests.kafka.deployment import ROOT, Deployment, wait_for


class Image:
    """The Dockerfile's folders, under `root`."""

    def __init__(self, root, python):
        self.root = root
        self.environment = {"PATH": f"{root / 'base'}:{os.defpath}"}
        (root / "base").mkdir()
        (root / "base" / "python").symlink_to(python)
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
        text = re.sub(r"(?<=[ =])/(opt|build|tmp)\b", rf"{root}/\1", text)
        for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self._follow(instruction, rest)

    def _follow(self, instruction, rest):
        if instruction == "WORKDIR":
            self.folder = Path(rest)
            self.folder.mkdir()
        elif instruction == "COPY" and rest.startswith("--from"):
            shutil.rmtree(self.folder)  # the build stage is gone
            self.folder = self.root
        elif instruction == "COPY":
            *sources, target = rest.split()
            for source in sources:
                _copy(ROOT / source, self.folder / target)
        elif instruction == "RUN":
            for_pip = {name: value for name, value in os.environ.items() if re.match("PIP_|HOME|SSL_", name)}
            environment = for_pip | self.environment
            subprocess.run(rest, shell=True, check=True, cwd=self.folder, env=environment, stdout=sys.stderr)
        elif instruction == "ENV":
            pairs = shlex.split(rest.replace("$PATH", self.environment["PATH"]))
            self.environment |= dict(pair.split("=", 1) for pair in pairs)
        elif instruction == "USER":
            self.user, self.group = map(int, rest.split(":"))
        elif instruction == "ENTRYPOINT":
            self.entrypoint = json.loads(rest)

    def start(self, *arguments, log):
        """As in a new container: with an empty /tmp, the only place to write."""
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        os.chown(self.folder, self.user, self.group)
        return subprocess.Popen(
            [*self.entrypoint, *arguments],
            cwd=self.folder,
            env=self.environment | {"TMPDIR": str(self.folder)},
            user=self.user,
            group=self.group,
            extra_groups=[],
            stderr=log,
        )

    def newly_compiled(self):
        built, used = (
            {file.name for file in (self.root / each).rglob("*.nbc")}
            for each in ("opt/ccrwatch/kernels", "tmp")
        )
        assert built <= used
        return sorted(used - built)


def _copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def score(image, deployment, messages, then=lambda: None):
    """One container's life. Returns the seconds until the messages were committed, and what it compiled."""
    deployment.produce(deployment.topics.transactions, messages)
    before, started = sum(deployment.committed().values()), time.monotonic()
    with (deployment.folder / "worker.log").open("w") as log:
        worker = image.start("run", *deployment.flags, "--metrics", "0", log=log)
    try:
        wait_for(lambda: sum(deployment.committed().values()) > max(before, 0), "a commit")
        seconds = time.monotonic() - started
        then()
        deployment.drain()
    finally:
        worker.terminate()
        assert worker.wait() == 0, (deployment.folder / "worker.log").read_text()
    return seconds, image.newly_compiled()


def time_starts(image, bootstrap, folder):
    bank = Bank.simulate(folder, 24_000, 1523, "--days", 24, "--case-rate", 0.02)
    print("| learner | first start, s | restart from snapshots, s | kernels compiled |\n|---|---|---|---|")
    for name in ("default", "thesis", "features"):
        with closing(Deployment(bootstrap, folder)) as deployment:
            deployment.ccrwatch("init", "--partitions", 3)
            deployment.ccrwatch("promote", bank.model_by(name))
            first_s, compiled = score(image, deployment, bank.messages(0, 1000))
            again_s, more = score(
                image,
                deployment,
                bank.messages(1000),
                then=lambda: deployment.ccrwatch("label", "--labels", bank.labels),
            )
            # The audit runs on kernels compiled for this CPU, and must get the image's bits.
            deployment.assert_scored_once(bank.ids())
        print(f"| {name} | {first_s:.1f} | {again_s:.1f} | {', '.join(compiled + more) or 'none'} |")


def main():
    running = os.environ.get("CCRWATCH_TEST_BOOTSTRAP")
    with TemporaryDirectory(prefix="ccrwatch-image-") as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        image = Image(root, sys.argv[1] if len(sys.argv) > 1 else sys.executable)
        with nullcontext() if running else Broker() as broker:
            time_starts(image, running or broker.bootstrap, root / "data")


if __name__ == "__main__":
    main()
