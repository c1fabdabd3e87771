"""A background look at the cluster, so that the loop never waits on a question."""

from __future__ import annotations

import logging
from threading import Event, Thread

from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.view import View

_QUICK_LOOK_EVERY_S = 0.25
_ALL_EVERY = 8  # quick looks
_log = logging.getLogger("ccrwatch")


class Watcher:
    def __init__(self, cluster: Cluster) -> None:
        self.view = View.of(cluster)
        self._cluster = cluster
        self._stopped = Event()
        Thread(target=self._watch, name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        looks, trouble = 0, ""
        while not self._stopped.wait(_QUICK_LOOK_EVERY_S):
            looks += 1
            try:
                self._cluster.admin.poll(0)
                is_full = trouble or looks % _ALL_EVERY == 0
                self.view = View.of(self._cluster) if is_full else self.view.renewed(self._cluster)
                trouble = ""
            except (KafkaException, InputError) as error:
                if str(error) != trouble:
                    trouble = str(error)
                    _log.warning(f"cannot read the state of the topics: {trouble}")
