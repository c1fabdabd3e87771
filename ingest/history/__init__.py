"""Entity history: features of each card, merchant or other entity, from earlier events and verdicts."""

from ccrwatch.ingest.history.features import Feature
from ccrwatch.ingest.history.hashing import EMPTY, hash_bytes, hash_integers, hash_spans, hash_texts
from ccrwatch.ingest.history.history import History
from ccrwatch.ingest.history.inputs import Events, Verdicts
from ccrwatch.ingest.history.spec import Kind, Specification

__all__ = [
    "EMPTY",
    "Events",
    "Feature",
    "History",
    "Kind",
    "Specification",
    "Verdicts",
    "hash_bytes",
    "hash_integers",
    "hash_spans",
    "hash_texts",
]
