import io
import logging
import runpy

import pytest

from ccrwatch.ingest import compile_watch, jit
from ccrwatch.worker.cli import compile_progress
from ccrwatch.worker.cli.compile_progress import NOTICE, CompileProgress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """What a stream holds after some kernels that take three seconds each."""
    clock = iter(range(0, 1000, 3))
    monkeypatch.setattr(compile_progress, "time", type("Time", (), {"monotonic": clock.__next__}))

    def compile_some(stream, kernels, has_logs=False):
        monkeypatch.setattr(logging.getLogger(), "hasHandlers", lambda: has_logs)
        progress = CompileProgress(stream)
        for _ in range(kernels):
            progress.started()
            progress.finished()
        return stream.getvalue()

    return compile_some


def test_a_terminal_counts_on_one_line_and_erases_it(shown):
    line = "\rCompiling, once after an install: kernel {}, {} s\r\x1b[K"
    assert shown(Terminal(), 3) == line.format(2, 3) + line.format(3, 6)


def test_a_pipe_gets_one_line_and_only_after_a_long_wait(shown):
    assert (shown(io.StringIO(), 2), shown(io.StringIO(), 9)) == ("", f"{NOTICE}\n")


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_a_worker_says_it_only_through_its_log(shown, caplog, stream):
    with caplog.at_level(logging.INFO):
        assert shown(stream(), 9, has_logs=True) == ""
    assert caplog.messages == [NOTICE]


def test_watchers_hear_of_compiling_but_not_of_loading(tmp_path):
    (tmp_path / "half.py").write_text("def half(number):\n    return max(number, 0) // 2\n")
    heard = []

    class Watcher:
        def started(self):
            heard.append("started")

        def finished(self):
            heard.append("finished")

    compile_watch.watchers.append(watcher := Watcher())
    for _ in ("compiles", "loads"):
        assert jit.kernel(runpy.run_path(tmp_path / "half.py", run_name=__name__)["half"])(8) == 4
    compile_watch.watchers.remove(watcher)
    assert heard == ["started", "finished"]
