"""A real schema registry on loopback: Apicurio, from Maven, which offers Confluent's API."""

import contextlib
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.kafka.broker import START_TIMEOUT_S, built_once, free_port, maven

VERSION = "2.3.1.Final"


def registry_jar():
    def fetch(scratch):
        artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        maven(scratch, "dependency:copy", f"-Dartifact={artifact}", "-DoutputDirectory=.")
        shutil.unpack_archive(next(scratch.glob("*.tar.gz")), scratch / "registry", filter="data")
        return scratch / "registry"

    return next(built_once(f"apicurio-{VERSION}", fetch).glob("*-runner.jar"))


class SchemaRegistry:
    """Its schemas are in memory. `url` is known before it starts, so a test can begin with it down."""

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}/apis/ccompat/v6"

    def __enter__(self):
        java = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        listener = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self._port}"]
        command = [*java, *listener, "-jar", registry_jar()]
        with contextlib.ExitStack() as undo:
            folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="ccrwatch-registry-")))
            with (folder / "log").open("wb") as log:
                self.process = undo.enter_context(
                    subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
                )
            undo.callback(self.process.kill)
            self._wait_until_ready(folder / "log")
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _wait_until_ready(self, log):
        deadline = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(OSError), urllib.request.urlopen(f"{self.url}/subjects", timeout=5):
                return
            time.sleep(0.2)
        raise RuntimeError(f"the schema registry did not start:\n{log.read_text()[-3000:]}")
