"""Simulated payments as raw events, and a deployment that is fed with them."""

import csv
import json
from functools import cached_property

import polars as pl

from tests.commands import ccrwatch
from tests.kafka.faults.actions import create_topic
from tests.payments import ENTITIES, SimulatedPayments


class RawPayments(SimulatedPayments):
    @staticmethod
    def simulate(folder, records, seed=0):
        size = ["--records", records, "--features", 5, "--days", 20]
        return RawPayments.of(folder, *size, "--case-rate", 0.02, "--seed", seed)

    @cached_property
    def model(self):
        return self.fit("model", *ENTITIES)

    @cached_property
    def live(self):
        return pl.read_csv(self.folder / "live.csv").to_dicts()

    def messages(self, start=0):
        return map(_message, self.live[start:])

    def backtest(self):
        """The frozen model's scores, by id."""
        scores, table = self.folder / "scores.csv", [self.table, "--labels", self.labels]
        ccrwatch("backtest", *table, "--model", self.model, "--frozen", "--scores", scores)
        with scores.open() as stream:
            return {row["id"]: float(row["score"]) for row in csv.DictReader(stream)}


def init_with_events(deployment, raw_partitions, *flags):
    """Returns the raw topic."""
    topic = f"{deployment.name}.payments"
    create_topic(deployment, topic, raw_partitions)
    deployment.ccrwatch("init", "--events", topic, *flags)
    return topic


def send(deployment, topic, events):
    deployment.produce(topic, map(_message, events))


def _message(event):
    return {"value": json.dumps(event).encode(), "key": event["id"].encode()}
