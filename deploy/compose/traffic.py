"""Compose's traffic source."""

import click

from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.demo.bank import launch, live_payments, simulated_bank
from ccrwatch.worker.demo.traffic import Traffic
from ccrwatch.worker.kafka.cluster import Cluster
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.instructions import event_source
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.settings import Settings

_PAYMENTS_A_STEP = 500  # labels are sent between steps


@click.command()
@click.option("--rate", type=click.IntRange(1), default=100, help="Payments a second.")
@click.option("--days", type=click.IntRange(1, 600), default=400, help="Of live traffic.")
@click.option("--most", type=click.IntRange(1), help="Stop once this many payments have been sent in all.")
@kafka_options
def command(settings: Settings, rate: int, days: int, most: int | None) -> None:
    """Launch a model if none is live, then send simulated payments as JSON, and their late labels."""
    bank = simulated_bank(days)
    with Reader(Cluster(settings)) as reader:
        feeds = Feeds(reader)
        model = feeds.live_model() if feeds.latest_promotion() else launch(bank, feeds)
        click.echo(f"model {model.id} is live; sending {rate:,} payments a second")
        # A restart goes on where the last run ended.
        sent = sum(span.stop for span in reader.cluster.spans(event_source(reader).topic).values())
        traffic, passed = Traffic(reader, model, rate), 0
        for part in live_payments(bank):
            traffic.expect(part.labels)
            unsent = part.frame[max(sent - passed, 0) : most and max(most - passed, 0)]
            for payments in unsent.iter_slices(_PAYMENTS_A_STEP):
                traffic.pay(payments)
                traffic.charge_back()
            passed += part.frame.height


if __name__ == "__main__":
    command()
