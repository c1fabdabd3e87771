import os
from pathlib import Path

import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.files import read_limited


@pytest.mark.parametrize("size", [0, 1, 2**20, 3 * 2**20])
def test_a_file_up_to_the_limit_is_read_whole(tmp_path, size):
    content = os.urandom(size)
    (tmp_path / "file").write_bytes(content)
    assert read_limited(tmp_path / "file", 3 * 2**20, "a model") == content


@pytest.mark.parametrize("size", [2**20 + 1, 5 * 2**30])
def test_a_larger_file_is_refused(tmp_path, size):
    with (tmp_path / "file").open("wb") as stream:
        stream.truncate(size)
    with pytest.raises(InputError, match=r"file: too large to be a model \(the limit is 1 MiB\)"):
        read_limited(tmp_path / "file", 2**20, "a model")


def test_an_endless_device_is_refused():
    with pytest.raises(InputError, match="/dev/zero: too large"):
        read_limited(Path("/dev/zero"), 2**20, "a model")


def test_a_pipe_is_read_to_its_end_or_refused_while_still_open():
    source, sink = os.pipe()
    os.write(sink, b"x" * 11)
    with pytest.raises(InputError, match="the limit is 10 bytes"):
        read_limited(f"/dev/fd/{source}", 10, "a secret")
    os.write(sink, b"short")
    os.close(sink)
    assert read_limited(f"/dev/fd/{source}", 10, "a secret") == b"short"
    os.close(source)
