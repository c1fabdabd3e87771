"""The contract that every method keeps inside a shard."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ccrwatch.model.scoring.shard import Shard
from hypothesis import given, settings
from hypothesis import strategies as st

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.worker.jobs.model_files import read_model
from tests.bank import METHODS
from tests.model.scoring.driving import Queue, digests, drive, mixed_verdicts

RECORDS = 6000


@pytest.fixture(scope="module", params=METHODS)
def model(request, bank):
    return read_model(bank.model_by(request.param))


@cache
def undisturbed(model, bank):
    batch = bank.records[:RECORDS]
    verdicts = mixed_verdicts(bank, batch)
    return batch, verdicts, drive(model, batch, verdicts)


@settings(max_examples=8)
@given(
    size=st.sampled_from([7, 100, 1024, RECORDS]),
    singles_from=st.integers(0, RECORDS - 100),
    restore_at=st.sets(st.integers(0, RECORDS - 1), max_size=6),
)
def test_no_batch_size_or_restore_changes_a_bit(model, bank, size, singles_from, restore_at):
    batch, verdicts, expected = undisturbed(model, bank)
    cuts = [*range(0, RECORDS, size), *range(singles_from, singles_from + 100)]
    assert drive(model, batch, verdicts, cuts, restore_at) == expected


def test_a_cpu_without_vector_units_gives_the_same_bits(bank):
    paths = [str(bank.model_by(method)) for method in METHODS]
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
    }
    command = [sys.executable, "-m", "tests.model.shard.driving", bank.folder, *paths]
    assert subprocess.check_output(command, env=os.environ | plain, text=True).split() == digests(
        bank.folder, paths
    )


def test_explanations_add_up_to_the_logit_that_was_scored(model, bank):
    batch, verdicts, _ = undisturbed(model, bank)
    scored = Shard.start(model, 1).step(batch, Queue(verdicts), explain=True)
    assert sorted(scored.explanations) == np.flatnonzero(scored.alerts).tolist() != []
    logits = np.array([each.base + each.contributions.sum() for each in scored.explanations.values()])
    assert 1 / (1 + np.exp(-logits)) == pytest.approx(scored.scores[list(scored.explanations)], rel=1e-4)


def test_every_code_gives_a_finite_score_before_and_after_learning(model, bank):
    codes = np.random.default_rng(0).integers(0, 256, (3000, model.features), np.uint8)
    batch = Batch(bank.records.ids[:3000], bank.records.times_ms[:3000], codes)
    scores = Shard.start(model, 1).step(batch, Queue(mixed_verdicts(bank, batch))).scores
    assert ((scores >= 0) & (scores <= 1)).all()


def test_it_ranks_live_cases_well_above_the_rest(model, bank):
    labels = [verdict for _, verdict in read_labels([bank.labels]).verdicts(bank.records, 0)]
    scores = Shard.start(model, 1).step(bank.records, Queue(labels)).scores
    is_case = np.isin(bank.ids(), list(read_labels([bank.folder / "truth.csv"]).by_id))
    ranking = Ranking(scores[is_case])
    ranking.add_others(scores[~is_case])
    assert ranking.auc > 0.65
    before_the_new_type = slice(len(scores) // 5)
    assert 0.5 < scores[before_the_new_type].sum() / is_case[before_the_new_type].sum() < 2


def test_repeating_every_verdict_changes_nothing(model, bank):
    batch, verdicts, expected = undisturbed(model, bank)
    assert drive(model, batch, [each for verdict in verdicts for each in (verdict, verdict)]) == expected


def test_a_frozen_model_scores_as_it_was_fitted(model, bank):
    batch, verdicts, learning = undisturbed(model, bank)
    scores = np.frombuffer(drive(replace(model, frozen=True), batch, verdicts)[0])
    assert scores == pytest.approx(1 / (1 + np.exp(-model.new_learner().score(batch.codes))), rel=1e-12)
    assert scores.tobytes() != learning[0]
