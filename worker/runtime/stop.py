"""Why a partition's task does not run."""

from enum import StrEnum

from confluent_kafka import KafkaException

from ccrwatch.ingest.errors import InputError
from ccrwatch.model.core.envelope import NewerFormatError
from ccrwatch.model.scoring.exchange import NonFiniteError
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import is_denied


class Cause(StrEnum):
    NO_MODEL = "no_model"
    NO_UPDATE = "no_update"
    NOT_WARMED = "not_warmed"
    TOO_FEW_PARTITIONS = "too_few_partitions"
    NO_OFFSET = "no_offset"
    FOREIGN_OFFSET = "foreign_offset"
    NO_SNAPSHOT = "no_snapshot"
    NEWER_FORMAT = "newer_format"
    INPUT_EXPIRED = "input_expired"
    TOPIC_RECREATED = "topic_recreated"
    DEAD_LETTERS = "dead_letters"
    NON_FINITE = "non_finite"
    UNREACHABLE = "unreachable"


# Until a stopped partition is looked at again though nothing seems to have changed.
_RETRY_S = {
    Cause.NO_UPDATE: 0.05,
    Cause.UNREACHABLE: 1.0,
    Cause.TOO_FEW_PARTITIONS: 2.0,
    Cause.DEAD_LETTERS: 2.0,
    Cause.NON_FINITE: 10.0,
}
_USUAL_RETRY_S = 60.0


class StopError(Exception):
    """Stop this partition, commit nothing for it, and look again when something has changed."""

    def __init__(self, cause: Cause, what: str, remedy: str = "", retry_s: float | None = None) -> None:
        super().__init__(what)
        self.cause, self.what = cause, what
        self.retry_s = retry_s or _RETRY_S.get(cause, _USUAL_RETRY_S)
        self.needs_recover = not remedy
        self._remedy = remedy

    def advice(self, who: str, partition: int, flags: str) -> str:
        remedy = self._remedy or f"Run `ccrwatch recover --partition {partition}{{flags}}`"
        return f"{who} is stopped: {self.what}. {remedy.replace('{flags}', flags)}."


def no_model_error() -> StopError:
    return StopError(Cause.NO_MODEL, "there is no model yet", "Run `ccrwatch promote MODEL{flags}`")


def no_update_error(feeds: Feeds) -> StopError:
    if not feeds.latest_promotion():
        return no_model_error()
    return StopError(Cause.NO_UPDATE, "the learner has not published an update yet", "Waiting for it")


def stop_for(error: BaseException) -> StopError | None:
    """What a task's failure means for its partition. None if it must end the worker."""
    if isinstance(error, StopError):
        return error
    if isinstance(error, NewerFormatError):
        return StopError(Cause.NEWER_FORMAT, str(error), "Deploy the release that wrote it")
    if isinstance(error, NonFiniteError):
        what = "the model no longer gives finite scores, and none of those was published"
        return StopError(Cause.NON_FINITE, what, "Run `ccrwatch promote MODEL --anew{flags}`")
    if isinstance(error, KafkaException | TimeoutError | InputError) and not is_denied(error):
        what = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        return StopError(Cause.UNREACHABLE, what, "Trying again")
    return None
