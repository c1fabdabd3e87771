"""What stops the history stage, and the request that lets it go on."""

from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.messages.chunks import Outgoing
from ccrwatch.worker.kafka.messages.instructions import RECOVER_KEY
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.kafka.writer import send, transaction
from ccrwatch.worker.runtime.stop import StopError
from ccrwatch.worker.stages.history.restore import StoredHistory


def describe_history(feeds: Feeds) -> str:
    stored = StoredHistory(feeds)
    position = stored.position
    reached = dict(enumerate(position.raw_offsets if position else stored.source.start_offsets))
    lag = sum(len(span[max(reached.get(each, 0) - span.start, 0) :]) for each, span in stored.raw.items())
    line = f"history: {position.events if position else 0:,} events from {stored.source.topic}, lag {lag:,}"
    try:
        stored.check()
    except StopError as stop:
        return f"{line}; {stop.advice('it', 0, feeds.cluster.settings.flags)}"
    return line


def recover_history(feeds: Feeds, is_dry_run: bool) -> str | None:
    """What had stopped it, if `recover` is the remedy. It goes on from the first raw event that is left."""
    stored, latest = StoredHistory(feeds), UpdateLog(feeds).latest()
    stop = stored.lost_input(latest) if latest else None
    if stop and not is_dry_run:
        with transaction(feeds.cluster.settings, "recover") as producer:
            send(producer, feeds.topics.warm, 0, [Outgoing(RECOVER_KEY, stored.state_name, {})])
    return stop.what if stop else None
