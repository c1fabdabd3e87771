"""What an installation holds, by each way of getting one."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.deploy.tools import output_of
from tests.kafka.deployment import ROOT

FOLDERS = ("ccrwatch", "ingest", "model", "worker")
UNSHIPPED = shutil.ignore_patterns("__pycache__", ".*")


@pytest.fixture
def source(tmp_path):
    """A copy, since a build leaves files behind."""
    for folder in (*FOLDERS, "tests"):
        shutil.copytree(ROOT / folder, tmp_path / "source" / folder, symlinks=True, ignore=UNSHIPPED)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path / "source")
    return tmp_path / "source"


def package_files(folder):
    """Through the links, which `rglob` would not follow."""
    return {
        os.path.relpath(f"{parent}/{name}", folder)
        for parent, _, names in os.walk(folder / "ccrwatch", followlinks=True)
        for name in names
    }


def build(source, kind):
    output_of(sys.executable, "-m", "build", f"--{kind}", "--no-isolation", source)
    return next((source / "dist").iterdir())


def test_the_wheel_holds_the_whole_package_and_nothing_else(source):
    expected = package_files(source)
    assert "ccrwatch/py.typed" in expected
    assert any(name.endswith(".html") for name in expected)
    with zipfile.ZipFile(build(source, "wheel")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_an_installation_runs_beside_a_users_own_model_py(source, tmp_path, way):
    expected, site, work = package_files(source), tmp_path / "site", tmp_path / "work"
    if way == "git":
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], [*author, "commit", "--message", "Copy"]):
            output_of("git", "-C", source, *step)
    origin = f"git+file://{source}" if way == "git" else build(source, way)
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    output_of(sys.executable, "-m", "pip", "install", *flags, origin)
    assert {each.name for each in site.iterdir() if each.suffix != ".dist-info"} == {"bin", "ccrwatch"}
    assert package_files(site) == expected

    work.mkdir()
    for name in FOLDERS[1:]:
        (work / f"{name}.py").write_text("raise SystemExit('the user has a module of this name')")
    program = (
        f"import ccrwatch; assert ccrwatch.__file__.startswith({str(site)!r})\n"
        "from ccrwatch.worker.cli.main import main; main()"
    )
    # The three hold the same files, so one of them is enough to compile the demo's kernels.
    words, said = (["demo", "--day-seconds", "0"], "alert, ") if way == "wheel" else (["run", "-h"], "--emit")
    command = [sys.executable, "-c", program, *words]
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert said in done.stdout
