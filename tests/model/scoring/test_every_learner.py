"""The contract that every learner and its predictor keep.

Run as a module with a bank's folder and some models, it prints a digest of each model's run.
"""

import hashlib
import os
import pkgutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from scipy.special import expit

from ccrwatch.ingest.batch import id_keys
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.core.envelope import seal, unseal
from ccrwatch.model.core.learner import Lesson, restore_predictor
from ccrwatch.model.core.objective import CASE, CLEARED
from ccrwatch.model.evaluation.ranks import Ranking
from ccrwatch.model.scoring.fitted import pack_learner, unpack_learner
from ccrwatch.worker.jobs.model_files import read_model
from tests.bank import METHODS, Bank
from tests.model.teaching import catch_up, every_record, feed, offer

PARTS = 60
FEATURES = 80  # enough for the boosted learner to screen them
# A little under what each gives. The linear ones cannot express how the bank's cases are made.
LEAST_AUC = {"default": 0.93, "features": 0.81, "em": 0.73, "thesis": 0.73, "probit": 0.73}


class Run(NamedTuple):
    logits: np.ndarray
    packed: bytes  # the learner at the end


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide_bank")
    return Bank.simulate(folder, 24_000, FEATURES, "--days", 40, "--case-rate", 0.03)


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def learner(bank, method):
    return read_model(bank.model_by(method)).new_learner()


def drive(learner, bank, restores=lambda: False):
    """The live records and their labels, of which one in 15 is later withdrawn and another cleared.

    Wherever `restores` says so, between any two calls, the learner is replaced by its stored copy.
    """
    batch, keys = bank.records, id_keys(bank.records.ids)
    labels = sorted(read_labels([bank.labels]).verdicts(batch, 0), key=lambda pair: pair[1].labelled_at_ms)
    logits, corrections = [], []

    def stored():
        nonlocal learner
        learner = unpack_learner(pack_learner(learner)) if restores() else learner
        return learner

    for rows in np.array_split(np.arange(len(batch)), PARTS):
        now_ms = int(batch.times_ms[rows[-1]])
        logits.append(offer(stored(), keys[rows], batch.times_ms[rows], batch.codes[rows])[0])
        due, corrections = corrections, []
        while labels and labels[0][1].labelled_at_ms <= now_ms:
            row = labels.pop(0)[0]
            due.append((row, CASE))
            if len(labels) % 15 < 2:
                corrections.append((row, CLEARED if len(labels) % 15 else None))
        for row, status in due:
            key, time_ms = int(keys[row]), int(batch.times_ms[row])
            stored().forget(key)
            if status:
                stored().learn(Lesson(key, status, "", time_ms, batch.codes[row], now_ms, False))
        while stored().work(now_ms):
            pass
    return Run(np.concatenate(logits), pack_learner(learner))


@cache
def undisturbed(bank, path):
    return drive(read_model(path).new_learner(), bank)


def digest(run):
    return hashlib.sha256(run.logits.tobytes() + run.packed).hexdigest()


def test_no_restore_changes_a_bit(learner, bank, method):
    rng = np.random.default_rng(0)
    restored = drive(learner, bank, restores=lambda: rng.random() < 0.1)
    assert digest(restored) == digest(undisturbed(bank, bank.model_by(method)))


@pytest.mark.parametrize("function", ["boosting.chi_squared", "blending._newton", "patching.scan"])
def test_the_run_takes_the_boosted_learner_through_screening_blending_and_patching(bank, function):
    learner, name = read_model(bank.model).new_learner(), f"ccrwatch.model.learners.boosted.{function}"
    with patch(name, wraps=pkgutil.resolve_name(name)) as spy:
        drive(learner, bank)
    assert spy.called


def test_a_cpu_without_vector_units_gives_the_same_bits(bank):
    paths = [bank.model_by(method) for method in METHODS]
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
    }
    command = [sys.executable, "-m", __name__, bank.folder, *paths]
    digests = subprocess.check_output(command, env=os.environ | plain, text=True).split()
    assert digests == [digest(undisturbed(bank, path)) for path in paths]


def test_it_ranks_live_cases_well_and_its_scores_add_up_to_them(bank, method):
    scores = expit(undisturbed(bank, bank.model_by(method)).logits)
    is_case = np.isin(bank.ids(), list(read_labels([bank.folder / "truth.csv"]).by_id))
    ranking = Ranking(scores[is_case])
    ranking.add_others(scores[~is_case])
    before_the_new_type = slice(len(scores) // 5)
    assert ranking.auc > LEAST_AUC[method]
    assert 2 / 3 < scores[before_the_new_type].sum() / is_case[before_the_new_type].sum() < 3 / 2


def test_a_predictor_never_changes_and_learning_brings_another(learner, bank):
    first, codes = learner.predictor, bank.records.codes[:500]
    before = first.score(codes)
    assert not learner.work(int(bank.records.times_ms[0]))
    assert learner.predictor is first
    drive(learner, bank)
    assert (first.score(codes) == before).all()
    assert (learner.predictor.score(codes) != before).any()


def test_a_predictor_travels_small_and_scores_the_same_however_records_are_cut(bank, method):
    learner, codes = (
        unpack_learner(undisturbed(bank, bank.model_by(method)).packed),
        bank.records.codes[:3000],
    )
    sealed = seal("update", learner.predictor.state())
    received = restore_predictor(learner.kind, unseal("update", sealed))
    pieces = [received.score(part) for part in np.split(codes, [0, 1, 8, 2100])]
    assert (np.concatenate(pieces) == learner.predictor.score(codes)).all()
    assert len(sealed) < 100_000


def test_explanations_add_up_to_the_logit(bank, method):
    learner, codes = unpack_learner(undisturbed(bank, bank.model_by(method)).packed), bank.records.codes[:50]
    predictor = learner.predictor
    explanations = [predictor.explain(row) for row in codes]
    totals = [each.base + each.contributions.sum() for each in explanations]
    assert totals == pytest.approx(predictor.score(codes), abs=1e-4)
    inputs = FEATURES + len(predictor.formulas)
    assert len(explanations[0].contributions) == len(learner.summary().importance) == inputs


def test_every_code_gives_a_finite_score_before_and_after_learning(learner, bank):
    codes = np.random.default_rng(0).integers(0, 256, (3000, FEATURES), np.uint8)
    now_ms = int(bank.records.times_ms[0])
    assert np.isfinite(learner.predictor.score(codes)).all()
    learner.observe(every_record(codes[:0]))
    learner.observe(every_record(codes, now_ms))
    for key in range(40):
        learner.learn(Lesson(key, CASE if key % 4 else CLEARED, "", now_ms, codes[key], now_ms, False))
    assert np.isfinite(catch_up(learner, now_ms).predictor.score(codes)).all()


def test_it_asks_for_a_small_part_of_heavy_traffic(learner, bank):
    """Ten million records a day."""
    codes, start_ms = bank.records.codes, int(bank.records.times_ms[0])
    for part in range(125):
        keys = np.arange(part * len(codes), (part + 1) * len(codes))
        _, sampled = feed(learner, keys.astype(np.uint64), start_ms + keys * 9, codes)
    assert 0 < sampled < 0.03 * len(codes)


if __name__ == "__main__":
    print(*(digest(undisturbed(Bank(Path(sys.argv[1])), Path(path))) for path in sys.argv[2:]))
