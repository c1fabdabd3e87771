"""Where kernels are cached. A file stands in the way of each folder that must be unwritable, even to root."""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

from ccrwatch.ingest import compiler, jit

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture
def cache_of_a_read_only_install(tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "double.py").write_text("def double(number):\n    return 2 * number\n")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)

    def cache(home, temporary):
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setattr(tempfile, "tempdir", str(temporary))
        compiler._cache_folder.cache_clear()
        double = jit.kernel(runpy.run_path(tmp_path / "double.py")["double"])
        assert double(21) == 42
        assert numba.config.CACHE_DIR == ""
        return double.compiled.stats.cache_path and Path(double.compiled.stats.cache_path).parent

    return cache


def folder(path, mode):
    path.mkdir()
    path.chmod(mode)
    return path


def test_it_goes_to_the_home_and_without_one_to_a_private_temporary_folder(
    cache_of_a_read_only_install, tmp_path
):
    home, temporary = folder(tmp_path / "home", 0o755), folder(tmp_path / "tmp", 0o1777)
    folder(home / ".cache", 0o700)
    assert cache_of_a_read_only_install(home, temporary).parent == home / ".cache"
    cache = cache_of_a_read_only_install(os.devnull, temporary)
    assert (cache.parent, cache.stat().st_mode & 0o777) == (temporary, 0o700)
    assert list(cache.rglob("*.nbc"))


def test_with_nowhere_to_write_kernels_still_run(cache_of_a_read_only_install):
    assert cache_of_a_read_only_install(os.devnull, os.devnull) is None


@pytest.mark.parametrize("fault", ["open", "link", "open parent", "another's"])
def test_a_folder_that_another_user_could_write_is_not_used(cache_of_a_read_only_install, tmp_path, fault):
    temporary = folder(tmp_path / "tmp", 0o1777)
    cache = cache_of_a_read_only_install(os.devnull, temporary)
    if fault == "open":
        cache.chmod(0o777)
    elif fault == "link":
        cache.symlink_to(cache.rename(tmp_path / "elsewhere"))
    elif fault == "open parent":
        temporary.chmod(0o777)
    elif os.getuid() == 0:
        os.chown(cache, 10_001, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert cache_of_a_read_only_install(os.devnull, temporary) is None


def test_loading_a_compiled_kernel_imports_no_linear_algebra():
    code = (
        "import sys, numpy; from ccrwatch.model.core.arithmetic import sigmoids;"
        "print(sigmoids(numpy.zeros(1))[0], 'scipy.linalg' in sys.modules)"
    )
    printed = [
        subprocess.check_output([sys.executable, "-c", code], text=True) for _ in ("compiles", "loads")
    ]
    assert printed[1] == "0.5 False\n"


def test_a_kernel_that_others_call_is_compiled_once_for_all_its_constants(tmp_path):
    (tmp_path / "sums.py").write_text(
        "from ccrwatch.ingest.jit import kernel\n"
        "@kernel\ndef times(number, factor):\n    return number * factor\n"
        "@kernel\ndef total(number):\n    return times(number, 2) + times(number, 3)\n"
    )
    sums = runpy.run_path(tmp_path / "sums.py", run_name=__name__)
    assert sums["total"](5) == 25
    assert len(sums["times"]._callee.signatures) == 1


def test_a_command_that_calls_no_kernel_does_not_load_numba():
    code = "import sys, ccrwatch.worker.cli.files.recipe; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
