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
# With these, no message has left a worker that freezes at "offsets sent", and it can commit when it thaws.
HOLDING_BACK = ("-Xlinger.ms=5000", "-Xtransaction.timeout.ms=60000")


def prelude(injection, *arguments):
    return f"import {__name__} as injections; injections.{injection.__name__}(*{arguments!r})\n"


def signal_at(step, name, holding="alerts"):
    """Once, at that step of the first transaction that writes to that topic."""
    _at(step, lambda: os.kill(os.getpid(), signal.Signals[name]), holding)


def fail_at(step, holding="alerts", **flags):
    def fail():
        raise KafkaException(KafkaError(KafkaError._FAIL, f"injected when {step}", **flags))

    _at(step, fail, holding)


def abort_at(step, holding="alerts"):
    fail_at(step, holding, txn_requires_abort=True)


def lose_producer_at(step, holding="alerts"):
    fail_at(step, holding, fatal=True)


def hang_at(step):
    _at(step, threading.Event().wait)


def _at(step, strike, holding="alerts"):
    from ccrwatch.worker.runtime import commit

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
        armed[:] = [topic for each in tasks for topic in _topics(each.task.outbox) if topic.endswith(holding)]
        commit_tasks(self, tasks)

    commit.new_producer = lambda *arguments: Producer(new_producer(*arguments))
    commit.Committer.commit = arming


def _topics(outbox):
    return [*outbox.bulk, *(topic for topic, _ in outbox.messages)]


def damage_snapshots(ways):
    """`ways` says, by partition, what befalls each snapshot but the first; "none" takes that too."""
    from ccrwatch.worker.kafka.messages import chunks
    from ccrwatch.worker.stages.scorer.task import ScorerTask

    take_snapshot, usual_bytes = ScorerTask._take_snapshot, chunks.CHUNK_BYTES

    def damaging(self, view, starts_segment=False):
        chunks.CHUNK_BYTES = 200
        take_snapshot(self, view, starts_segment)
        chunks.CHUNK_BYTES = usual_bytes
        way, written = (
            ways.get(self._partition),
            self.outbox.messages[self._topics.snapshots, self._partition],
        )
        if way == "none" or (way and not starts_segment):
            own = [each for each in written if each.headers["whole"] == written[-1].headers["whole"]]
            written[-len(own) :] = _damaged(own, way)

    ScorerTask._take_snapshot = damaging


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
    from ccrwatch.worker.stages.scorer.restore import _log
    from ccrwatch.worker.stages.scorer.scoring import JournalReplay

    run = JournalReplay.run

    def slowly(self, span, *arguments):
        _log.info("replaying slowly")
        self._updates.feeds.reader.cancelled.wait(len(span) * seconds_a_record)
        run(self, span, *arguments)

    JournalReplay.run = slowly


def slow_transactions(seconds):
    from ccrwatch.worker.runtime.commit import Committer

    send_offsets = Committer._send_offsets

    def slowly(*arguments):
        time.sleep(seconds)
        send_offsets(*arguments)

    Committer._send_offsets = slowly


def earlier_arithmetic():
    """A release with another step version, whose scores differ."""
    from ccrwatch.model.scoring import assessment, exchange

    sigmoids = assessment.sigmoids
    exchange.STEP_VERSION -= 1
    assessment.sigmoids = lambda logits: sigmoids(logits) / 2


def break_learner(model_id):
    """That model's learner gives NaN from its first verdict on."""
    from ccrwatch.model.scoring.trainer import Trainer

    apply = Trainer.apply

    def breaking(self, verdict):
        apply(self, verdict)
        if self.model.id == model_id:
            self.learner = _Broken(self.learner)

    Trainer.apply = breaking


class _Broken:
    def __init__(self, learner):
        self._learner, self.predictor = learner, self

    def __getattr__(self, name):
        return getattr(self._learner, name)

    def score(self, codes):
        return np.full(len(codes), np.nan)


def without_topic_ids():
    """As on a broker from before topic ids."""
    from confluent_kafka import Uuid

    from ccrwatch.worker.kafka.cluster import Cluster

    find = Cluster.find
    Cluster.find = lambda *asked: (shape := find(*asked)) and shape._replace(topic_id=str(Uuid(0, 0)))


def short_cycles():
    """The history's changelog goes round after a few entries."""
    from ccrwatch.worker.stages.history import changelog

    changelog._LEAST_ENTRY_BYTES, changelog._LEAST_CYCLE_BYTES = 2**22, 2**25


def recommit_after(seconds):
    from ccrwatch.worker.runtime import loop

    loop._RECOMMIT_S = seconds
