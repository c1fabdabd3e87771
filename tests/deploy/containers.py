"""Build the image and run commands in it, with buildah or else with docker. Both share the host's network."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from tests.kafka.deployment import ROOT, TIMEOUT_S

NAME = "ccrwatch-check"


class Image:
    def __init__(self, folder):
        self.folder = folder
        self.engine = shutil.which("buildah") or shutil.which("docker")
        assert self.engine, "neither buildah nor docker is on PATH"
        self._container = None

    def build(self, base):
        flags = ["--build-arg", f"BASE={base}"] if base else []
        subprocess.run([self.engine, "build", "--tag", NAME, *flags, ROOT], check=True)

    def close(self):
        if self._container:
            subprocess.run([self.engine, "rm", self._container], check=True, stdout=subprocess.DEVNULL)

    def command(self, program, *arguments, files=(), environment=None):
        """As the image's user, with an empty /tmp. Each of `files` is in /mnt."""
        scratch = Path(mkdtemp(dir=self.folder))
        scratch.chmod(0o1777)
        flags = ["--network=host", f"--volume={scratch}:/tmp"]
        flags += [f"--volume={Path(each).resolve()}:/mnt/{Path(each).name}:ro" for each in files]
        flags += [f"--env={name}={value}" for name, value in (environment or {}).items()]
        if Path(self.engine).name == "docker":
            flags += ["--rm", "--read-only", "--entrypoint", program, NAME]
        else:
            self._container = self._container or _output([self.engine, "from", "--pull-never", NAME])
            flags += [self._container, "--", program]
        return [self.engine, "run", *flags, *map(str, arguments)]

    def output(self, *arguments, **options):
        return _output(self.command(*arguments, **options))

    @contextmanager
    def serving(self, *arguments, files=()):
        """Yields its log, in which numba names each kernel that it loads or compiles. SIGTERM must end it."""
        environment = {"NUMBA_DEBUG_CACHE": 1, "PYTHONUNBUFFERED": 1, "PYTHONFAULTHANDLER": 1}
        command = self.command(*arguments, files=files, environment=environment)
        log = Path(mkdtemp(dir=self.folder), "log")
        with log.open("wb") as stream:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream)
        try:
            yield log
        except BaseException as error:
            error.add_note(log.read_text()[-4000:])
            raise
        finally:
            if process.poll() is None:
                os.kill(_innermost(process.pid), signal.SIGTERM)
            status = process.wait(TIMEOUT_S)
        assert status == os.EX_OK, log.read_text()[-4000:]


def _innermost(pid):
    """docker passes a signal on, and has no child. buildah would answer it by killing the container."""
    for each in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # it has ended
            if f"\nPPid:\t{pid}\n" in each.read_text():
                return _innermost(int(each.parent.name))
    return pid


def _output(command):
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()
