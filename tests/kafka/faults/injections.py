"""Faults that a test plants in a worker's process before it starts."""

import os
import signal
import threading
import time

import msgpack
import numpy as np
from confluent_kafka import KafkaError, KafkaException

# In the order of a commit.
STEPS = ("scored", "begun", "half sent", "all sent", "offsets sent", "committing", "committed")


def prelude(injection, *arguments):
    return f"import {__name__} as injections; injections.{injection.__name__}(*{arguments!r})\n"


def signal_at(step, name):
    """Once, at that step of the first transaction that holds events."""
    _at(step, lambda: os.kill(os.getpid(), signal.Signals[name]))


def fail_at(step, **flags):
    def fail():
        raise KafkaException(KafkaError(KafkaError._FAIL, f"injected when {step}", **flags))

    _at(step, fail)


def abort_at(step):
    fail_at(step, txn_requires_abort=True)


def lose_producer_at(step):
    fail_at(step, fatal=True)


def hang_at(step):
    _at(step, threading.Event().wait)


def _at(step, strike):
    from ccrwatch.worker.stages.scorer import commit

    waiting, armed = [strike], []

    def reach(reached, producer=None):
        if reached == step and armed and waiting:
            if producer is not None:
                producer.flush()
            waiting.pop()()

    class Producer:
        def __init__(self, real):
            self.real = real

        def __getattr__(self, name):
            return getattr(self.real, name)

        def begin_transaction(self):
            reach("scored")
            self.real.begin_transaction()
            reach("begun")

        def produce(self, *arguments):
            self.real.produce(*arguments)
            reach("half sent", self.real)

        def send_offsets_to_transaction(self, *arguments):
            reach("all sent", self.real)
            self.real.send_offsets_to_transaction(*arguments)
            reach("offsets sent")

        def commit_transaction(self, timeout_s):
            threading.Timer(0.001, reach, ["committing"]).start()
            self.real.commit_transaction(timeout_s)
            reach("committed")

    new_producer, commit_tasks = commit.new_producer, commit.Committer.commit

    def arming(self, tasks):
        armed[:] = [task for task in tasks if task.outbox.events]
        commit_tasks(self, tasks)

    commit.new_producer = lambda *arguments: Producer(new_producer(*arguments))
    commit.Committer.commit = arming


def damage_snapshots(ways):
    """`ways` says, by partition, what befalls each snapshot but the first; "none" takes that too."""
    from ccrwatch.worker.kafka.messages import chunks
    from ccrwatch.worker.stages.scorer.task import Task

    chunks.CHUNK_BYTES = 20_000
    take_snapshot = Task.take_snapshot

    def damaging(self, view, starts_segment=False):
        before = len(self.outbox.snapshots)
        take_snapshot(self, view, starts_segment)
        way = ways.get(self.partition)
        if way == "none" or (way and not starts_segment):
            self.outbox.snapshots[before:] = _damaged(self.outbox.snapshots[before:], way)

    Task.take_snapshot = damaging


def _damaged(chunks, way):
    assert len(chunks) > 1
    first, *rest = chunks
    if way == "corrupt":
        return [first._replace(value=first.value[:-1] + bytes([first.value[-1] ^ 1])), *rest]
    if way == "newer":
        version = msgpack.packb("version")
        return [first._replace(value=first.value.replace(version + b"\1", version + b"\2", 1)), *rest]
    return {"partial": chunks[:-1], "missing": [], "none": []}[way]


def slow_replay(seconds_a_record):
    from ccrwatch.worker.stages.scorer.progress import Replay
    from ccrwatch.worker.stages.scorer.restore import _log

    run = Replay.run

    def slowly(self, span, *arguments):
        _log.info("replaying slowly")
        self._feeds.reader.cancelled.wait(len(span) * seconds_a_record)
        run(self, span, *arguments)

    Replay.run = slowly


def slow_transactions(seconds):
    from ccrwatch.worker.runtime.commit import Committer

    send_offsets = Committer._send_offsets

    def slowly(*arguments):
        time.sleep(seconds)
        send_offsets(*arguments)

    Committer._send_offsets = slowly


def earlier_arithmetic():
    """A release with another step version, whose scores differ."""
    from ccrwatch.model.scoring import shard

    sigmoids = shard.sigmoids
    shard.STEP_VERSION -= 1
    shard.sigmoids = lambda logits: sigmoids(logits) / 2


def break_learner(model_id, before_id, after_id):
    """That model's learner gives NaN from just before the one record, or just after the other."""
    from ccrwatch.model.scoring.shard import Shard

    step = Shard.step

    def breaking(self, batch, *arguments):
        ids = batch.ids.tolist() if self.model.id == model_id else []
        if before_id.encode() in ids:
            self.learner = _Broken(self.learner)
        scored = step(self, batch, *arguments)
        if after_id.encode() in ids:
            self.learner = _Broken(self.learner)
        return scored

    Shard.step = breaking


class _Broken:
    def __init__(self, learner):
        self._learner = learner

    def __getattr__(self, name):
        return getattr(self._learner, name)

    def score(self, codes):
        return np.full(len(codes), np.nan)

    def step(self, records, *_):
        return self.score(records.codes), {}
