"""After the story: the review page on its alerts, while the bank's payments go on."""

from __future__ import annotations

import time

import polars as pl

from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.scoring.reasons import value_in_words
from ccrwatch.worker.admin.finding import Search
from ccrwatch.worker.admin.labelling import user_name
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.entries import Alert, Review
from ccrwatch.worker.casebook.values import as_batch
from ccrwatch.worker.demo.story import Story
from ccrwatch.worker.demo.traffic import CHARGEBACKS
from ccrwatch.worker.kafka.feeds import Feeds
from ccrwatch.worker.kafka.reader import Reader
from ccrwatch.worker.kafka.update_log import UpdateLog
from ccrwatch.worker.review.access import Access
from ccrwatch.worker.review.server import listen, serving

_PAYMENTS_A_STEP, _STEP_S = 15, 1.0  # a day in about a minute
_SHOWN = ("card_cases_1d", "terminal_cases_1d")


def offer_page(story: Story, reader: Reader) -> None:
    """Until Ctrl-C. After each case that the visitor confirms, its card is used at that terminal again."""
    with (
        listen("") as listener,
        Book(reader.cluster.settings, reader.cluster).follow() as book,
        serving(book, Access(user_name()), listener) as link,
    ):
        story.say(f"\nNow review these alerts yourself: {link}")
        story.say("Confirm one as fraud, and watch the model react here. Ctrl-C ends the demo.")
        answered: set[str] = set()
        while True:
            confirmed = [each for each in book.contents().reviews if _is_visitors_case(each)]
            time.sleep(_STEP_S)  # meanwhile the history takes the verdicts
            story.score(payments := story.payments.slice(story.sent, _PAYMENTS_A_STEP))
            story.sent += payments.height
            for review in (each for each in confirmed if each.id not in answered):
                _pay_again(review.alerts[0], f"again-{review.version}", story, reader, book)
            answered = {each.id for each in confirmed}


def _is_visitors_case(review: Review) -> bool:
    return any(each.finding == Finding.CASE and each.by != CHARGEBACKS for each in review.standing.values())


def _pay_again(alert: Alert, new_id: str, story: Story, reader: Reader, book: Book) -> None:
    now = pl.lit(story.traffic.now_ms).cast(story.payments["time"].dtype)
    (event,) = story.score(story.payments.filter(id=alert.id).with_columns(id=pl.lit(new_id), time=now))
    ((_, time_ms, record),) = Search(reader).at(new_id, (event["partition"], event["offset"]))
    published, form = UpdateLog(Feeds(reader)).latest(), book.recipes.forms[alert.recipe]
    assert published, "the payment was scored with an update"
    assert record, "it was found in the input"
    batch, names = as_batch(new_id, time_ms, record, form), published.update.model.feature_names
    explanation = published.update.predictor.explain(batch.codes[0])
    logit = explanation.base + explanation.contributions.sum()
    of_cases = sum(explanation.contributions[slot] for slot, name in enumerate(names) if "_case" in name)
    place = f"card {alert.context['card']} at {alert.context['terminal']}"
    story.say(f"\nYou confirmed fraud on {place}. That card now pays there again, and the model sees:")
    for name in _SHOWN:
        story.say(f"    {value_in_words(batch, names.index(name), form.recipe)}")
    story.say(
        f"  It scores {event['score']:.3f}{', an alert' * event['alert']}. "
        f"Without the part that confirmed cases add, that would be {sigmoid(logit - of_cases):.3f}."
    )
