"""The book of reviews, and deciding one."""

import json
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Barrier

import msgpack
import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.deciding import AlreadyDecidedError, NotSavedError, decide
from ccrwatch.worker.casebook.index import Query
from ccrwatch.worker.casebook.tally import Tally
from ccrwatch.worker.kafka.messages.cases import parse_cases
from ccrwatch.worker.kafka.reader import Reader
from tests.kafka.deployment import wait_for
from tests.kafka.faults.actions import open_transaction
from tests.kafka.flagged import flagged


@pytest.fixture
def raised(deploy, bank):
    """Three reviews: rows 0, 1 and 2 on one card, row 3 by a rule, and row 9000 on that card days later."""
    deployment, ids = deploy(1, bank.model), bank.ids()
    card = {
        "entity": "c0ffee",
        "context": {"card": "****1111", "shop": "Café <b>"},
        "details": b"\xff\0",
    }
    alerts = [
        flagged(bank, 0, **card, amount=10.0, value=5.0, review=ids[0]),
        flagged(bank, 1, **card, amount=20.0, value=10.0, review=ids[0], repeat=True),
        flagged(bank, 2, **card, amount=30.0, value=15.0, review=ids[0], repeat=True),
        flagged(bank, 3, amount=40.0, value=20.0, rule="abroad"),
        flagged(bank, 9000, **card),
    ]
    as_json = msgpack.unpackb(alerts[3]["value"])
    alerts[3]["value"] = json.dumps(as_json | {"record": b64encode(as_json["record"]).decode()})
    deployment.produce(deployment.topics.flagged, [*alerts, alerts[0], {"value": b"not an event"}])
    return deployment


def learned(deployment, bank):
    cases = parse_cases(deployment.read(deployment.topics.cases), bank.layout, 1)
    return [(case.verdict.id, case.verdict.finding) for case in cases]


def test_repeats_fold_into_their_review_and_the_most_valuable_comes_first(raised, bank):
    ids = bank.ids()
    with Book(raised.settings) as book:
        book.catch_up()

    def found(**query):
        return [ids.index(each.id) for each in book.find(Query(**query)).reviews]

    assert found() == found(state="open") == [0, 3, 9000]
    assert (book.find(start=1, most=1).reviews[0].id, book.find(most=1).total) == (ids[3], 3)
    review = book.review(ids[2])
    assert ([each.id for each in review.alerts], review.amount, review.value) == (ids[:3], 60, 30)
    assert review.alerts[0].context == {"card": "****1111", "shop": "Café <b>"}
    assert found(rule="abroad") == [3]
    assert found(search="CAFÉ") == found(search="4111 1111 1111 1111") == found(search="c0ffee") == [0, 9000]
    assert found(search=ids[1]) == [0]
    assert found(day=datetime.fromtimestamp(bank.records.times_ms[9000] / 1000, UTC).date()) == [9000]
    assert [alert.id for alert, _ in book.timeline("c0ffee")] == [*ids[:3], ids[9000]]


def test_a_verdict_is_in_kafka_with_who_and_when_and_can_be_undone(raised, bank):
    ids, before_ms = bank.ids(), time.time() * 1000 - 1
    with Book(raised.settings) as book, Book(raised.settings) as other:
        other.follow(0.02)
        book.catch_up()
        review = decide(
            book, ids[0], "fraud", by="Zoë", only=ids[:2], case_type="10.4", note="4111111111111111"
        )
        assert learned(raised, bank) == [(ids[0], "case"), (ids[1], "case")]
        given = review.verdict
        assert (review.state, given.by, given.case_type, given.note) == ("fraud", "Zoë", "10.4", "****1111")
        assert before_ms <= given.given_ms <= time.time() * 1000
        wait_for(lambda: other.is_loaded and other.review(ids[0]).version == review.version, "the other book")
        assert other.review(ids[0]).verdict == given._replace(amount=None)  # this model has no amounts
        assert [each.id for each in other.find(Query(case_type="10.4")).reviews] == [ids[0]]
        assert (other.totals().states["open"], other.trouble) == (2, "")

        message = raised.read(raised.topics.cases)[0]
        assert json.loads(dict(message.headers())["context"])["card"] == "****1111"
        case = parse_cases([message], bank.layout, 1)[0]
        assert (case.details, case.verdict.case_type) == (b"\xff\0", "10.4")
        assert case.verdict.labelled_at_ms < bank.records.times_ms[9000] + 600_000

        assert decide(other, ids[0], "undo", by="Ann", seen=review.version).state == "open"
        assert decide(book, ids[3], "genuine", by="Ann").state == "genuine"
        assert learned(raised, bank)[2:] == [
            (ids[0], "withdrawn"),
            (ids[1], "withdrawn"),
            (ids[3], "cleared"),
        ]
        with pytest.raises(InputError, match="no verdict to undo"):
            decide(book, ids[9000], "undo", by="Ann")
        with pytest.raises(InputError, match="not an alert of the review"):
            decide(book, ids[9000], "fraud", by="Ann", only=[ids[0]])


def test_a_later_repeat_opens_a_genuine_review_again_but_an_unticked_one_does_not(raised, bank):
    ids = bank.ids()
    with Book(raised.settings) as book:
        assert decide(book.catch_up(), ids[0], "genuine", by="Ann", only=ids[:2]).state == "genuine"
        raised.produce(raised.topics.flagged, [flagged(bank, 4, review=ids[0], repeat=True)])
        review = book.catch_up().review(ids[0])
        assert review.state == "open"
        assert (
            decide(book, ids[0], "genuine", by="Ann", seen=review.version, only=[ids[4]]).state == "genuine"
        )


def test_a_workers_tally_follows_reviews_through_verdicts_repeats_and_undoing(raised, bank):
    ids, now_ms = bank.ids(), int(time.time() * 1000) + 60_000
    with Book(raised.settings) as book, Reader(raised.cluster) as reader:
        tally = Tally(reader)

        def counted(tally=tally):
            counts = tally.catch_up().counts(now_ms)
            return counts.open, counts.fraud, counts.genuine

        assert counted() == (3, 0, 0)
        assert tally.counts(now_ms).oldest_open_ms == book.catch_up().review(ids[0]).alerts[0].raised_ms
        decide(book, ids[0], "genuine", by="Ann", only=ids[:2])
        fraud = decide(book, ids[3], "fraud", by="Ann")
        wait_for(lambda: counted() == (1, 1, 1), counted)
        raised.produce(raised.topics.flagged, [flagged(bank, 4, review=ids[0], repeat=True)])
        assert counted() == counted(Tally(reader)) == (2, 1, 0)
        decide(book, ids[3], "undo", by="Ann", seen=fraud.version)
        wait_for(lambda: counted() == (3, 0, 0), counted)


def test_of_analysts_who_decide_at_one_moment_one_wins_and_the_others_are_told_who(raised, bank):
    books, start = [Book(raised.settings).catch_up() for _ in range(4)], Barrier(4)

    def attempt(number, review_id):
        start.wait()
        try:
            decision = ("fraud", "genuine")[number % 2]
            return decide(books[number], review_id, decision, by=str(number), timeout_s=60).verdict.by
        except AlreadyDecidedError as error:
            return str(error).partition(" decided this first")[0]

    expected = []
    with ThreadPoolExecutor(4) as pool:
        for review in books[0].find().reviews:
            (winner,) = set(pool.map(attempt, range(4), [review.id] * 4))
            expected += [(each.id, ("case", "cleared")[int(winner) % 2]) for each in review.alerts]
    assert learned(raised, bank) == expected
    for book in books:
        book.close()


def test_a_verdict_that_cannot_be_confirmed_is_not_saved_and_can_be_given_again(raised, bank):
    review_id = bank.ids()[3]
    with Book(raised.settings) as book:
        book.catch_up()
        undecided = open_transaction(raised, raised.topics.cases, bank.messages(3, 4))
        with pytest.raises(NotSavedError, match="was not saved"):
            decide(book, review_id, "fraud", by="Ann", timeout_s=2)
        assert book.review(review_id).state == "open"
        undecided.abort_transaction()
        decide(book, review_id, "genuine", by="Ann", timeout_s=60)
    assert learned(raised, bank) == [(review_id, "cleared")]


def test_the_book_takes_another_programs_verdicts_as_the_learner_does(raised, bank):
    sound, bad = bank.messages(3, 4)[0], bank.messages(0, 1)[0] | {"value": b"short"}
    raised.produce(raised.topics.cases, [sound | {"key": None}, bad])
    with Book(raised.settings) as book:
        assert [each.state for each in book.catch_up().find().reviews] == ["open", "fraud", "open"]
