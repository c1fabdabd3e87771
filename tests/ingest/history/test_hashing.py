import os
import subprocess
import sys

import pytest

from ccrwatch.ingest.history import hash_texts


@pytest.mark.skipif(sys.hash_info.algorithm != "siphash13", reason="this Python hashes in another way")
def test_the_hash_is_siphash_as_python_computes_it():
    texts = ["x" * length + "é" for length in range(40)]
    program = f"print([hash(text.encode()) % 2**64 for text in {texts!a}])"
    theirs = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "0"}
    )
    assert theirs.decode().strip() == str(hash_texts(texts).tolist())
    assert len({hash_texts(["card"], salt)[0] for salt in ("", "a", "b")}) == 3
