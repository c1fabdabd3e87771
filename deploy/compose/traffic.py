"""Compose's traffic source."""

import click

from ccrwatch.ingest.simulator import Simulation
from ccrwatch.worker.admin.labelling import publish_verdicts
from ccrwatch.worker.admin.past_records import case_file_records
from ccrwatch.worker.admin.promotion import promote
from ccrwatch.worker.admin.publishing import Publisher
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.demo.story import fit_history
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

_RECORDS_A_DAY, _HISTORY_DAYS = 2500, 20


@click.command()
@click.option("--rate", type=click.IntRange(1), default=100, help="Records a second.")
@click.option("--days", type=click.IntRange(1, 600), default=400, help="Of live traffic.")
@click.option("--features", type=click.IntRange(1), default=Simulation.features)
@kafka_options
def command(settings: Settings, rate: int, days: int, features: int) -> None:
    """Promote a model if none is live, then send simulated records and their labels."""
    all_days = _HISTORY_DAYS + days
    simulation = Simulation(
        all_days * _RECORDS_A_DAY, features, all_days, history_share=_HISTORY_DAYS / all_days
    )
    with Reader(Cluster(settings)) as reader:
        feeds = Feeds(reader)
        if feeds.latest_promotion() is None:
            promote(fit_history(simulation), feeds)
        model = feeds.live_model()
        # A restart goes on from about where the last run ended.
        sent = sum(span.stop for span in reader.cluster.spans(settings.topics.transactions).values())
    click.echo(f"model {model.id} is live; sending {rate:,} records a second")

    publisher = Publisher(settings, model.layout, rate)
    unsent, records = [], {}
    for part in simulation.parts(simulation.history_records + sent):
        publisher.publish(part.batch)
        publisher.flush()
        unsent += (verdict for _, verdict in part.labels)
        records |= case_file_records(part.batch[[row for row, _ in part.labels]], model)
        due = [verdict for verdict in unsent if verdict.labelled_at_ms <= part.batch.times_ms[-1]]
        publish_verdicts(settings, due, {each.id: records.pop(each.id) for each in due})
        unsent = [verdict for verdict in unsent if verdict.id in records]
    click.echo(f"sent {publisher.sent:,} records")


if __name__ == "__main__":
    command()
