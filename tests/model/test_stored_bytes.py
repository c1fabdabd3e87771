"""Models and snapshots that are damaged, forged or too large are refused, and never crash their reader."""

import hashlib
from contextlib import suppress

import msgpack
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core import envelope
from ccrwatch.model.core.envelope import NewerFormatError, seal, unseal
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.scoring.scorer import Scorer
from ccrwatch.model.scoring.trainer import Trainer
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.kafka.messages.chunks import Whole
from ccrwatch.worker.replay.lockstep import Lockstep
from ccrwatch.worker.stages.learner.snapshots import (
    RESTS_ON,
    LearnerPosition,
    parse_snapshot,
    snapshot_messages,
)
from tests.model.scoring.stand_ins import drive

ODD_VALUES = [None, -1, 0, 2**62, float("nan"), "text", b"bytes", [], {}, np.zeros(3), np.zeros((0, 2), "u1")]
ODD_ARRAYS = [
    lambda array: array[:-1],
    lambda array: array[..., :1],
    lambda array: array.astype(np.float32),
    lambda array: np.full_like(array, 127),
    lambda array: np.full_like(array, -1) if array.dtype.kind in "if" else array[::-1],
]


@pytest.fixture(scope="module")
def model(bank):
    return read_model(bank.model)


@pytest.fixture(scope="module")
def snapshot(model, bank):
    run = Lockstep(model, 1, sampled=1.0, explains=False)
    drive(run, bank.records[:3000])
    position = LearnerPosition(dict.fromkeys(RESTS_ON, "id"), 0, 0, 0)
    return b"".join(chunk.value for chunk in snapshot_messages(position, run.trainer))


def read_snapshot(sealed, model):
    return parse_snapshot(Whole(0, {}, 0, sealed)).restore_trainer(model)


def scores_of(trainer, batch):
    return Scorer(trainer.update, range(1)).step(batch).scores


def enveloped(body, **changes):
    checksum = hashlib.sha256(body).digest()
    return msgpack.packb(
        {"format": "ccrwatch-model", "version": 1, "sha256": checksum, "body": body} | changes
    )


def places(content):
    for key, value in content.items():
        yield content, key
        if isinstance(value, dict):
            yield from places(value)


def forge(content, data):
    """Change one value anywhere within it."""
    holder, key = data.draw(st.sampled_from(list(places(content))))
    if isinstance(holder[key], np.ndarray) and data.draw(st.booleans()):
        holder[key] = data.draw(st.sampled_from(ODD_ARRAYS))(holder[key])
    else:
        holder[key] = data.draw(st.sampled_from(ODD_VALUES))
    return content


@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255), cut=st.booleans())
def test_any_changed_byte_or_lost_ending_is_refused(model, snapshot, place, flip, cut):
    for sealed, read in [(model.sealed, Model.unseal), (snapshot, lambda each: read_snapshot(each, model))]:
        at = int(place**4 * len(sealed))  # mostly near the start, where the structure is
        with pytest.raises(InputError):
            read(sealed[:at] if cut else sealed[:at] + bytes([sealed[at] ^ flip]) + sealed[at + 1 :])


@given(content=st.binary(max_size=60))
def test_arbitrary_bytes_under_a_right_checksum_are_refused(content):
    for sealed in (content, enveloped(content), enveloped(zstandard.compress(content))):
        with pytest.raises(InputError):
            Model.unseal(sealed)


@settings(max_examples=150)
@given(data=st.data())
def test_a_forged_snapshot_is_refused_or_scores_soundly(model, snapshot, bank, data):
    with suppress(InputError, NonFiniteError):
        trainer = read_snapshot(seal("snapshot", forge(unseal("snapshot", snapshot), data)), model)
        scores = scores_of(trainer, bank.records[3000:3300])
        assert ((scores >= 0) & (scores <= 1)).all()


@settings(max_examples=150)
@given(data=st.data())
def test_a_forged_model_is_refused_or_scores_soundly(model, bank, data):
    with suppress(InputError, NonFiniteError):
        forged = Model.unseal(seal("model", forge(unseal("model", model.sealed), data)))
        scores = scores_of(Trainer.start(forged, 1), bank.records[:300])
        assert ((scores >= 0) & (scores <= 1)).all()


def test_a_newer_format_and_another_kind_are_told_apart_from_damage(snapshot):
    with pytest.raises(NewerFormatError, match="upgrade"):
        Model.unseal(enveloped(b"", version=envelope.FORMAT_VERSION + 1))
    with pytest.raises(InputError, match="not a ccrwatch model"):
        Model.unseal(snapshot)


def test_a_small_file_that_would_unpack_past_the_limits_is_refused():
    zeros = bytes(envelope.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        Model.unseal(enveloped(zstandard.compress(zeros, 1)))
    with pytest.raises(InputError, match="damaged"):
        Model.unseal(enveloped(zstandard.ZstdCompressor(1, write_content_size=False).compress(zeros)))
    with pytest.raises(InputError, match="items"):
        Model.unseal(enveloped(zstandard.compress(msgpack.packb([[[]] * 50_000] * 30))))
    with pytest.raises(InputError, match="damaged"):
        Model.unseal(enveloped(zstandard.compress(b"\x91" * 100_000)))
