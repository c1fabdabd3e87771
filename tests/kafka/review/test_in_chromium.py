"""The review page as analysts use it: in a browser, on a real broker."""

import csv
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.kafka.deployment import wait_for
from tests.kafka.flagged import flagged
from tests.kafka.review.process import PageProcess
from tests.kafka.review.relay import END_TRANSACTION, PRODUCE, Relay

MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
TABLET = {"width": 768, "height": 1024}


@pytest.fixture
def raised(deploy, bank):
    """Three reviews, the most valuable first: row 0 with the repeats 1 and 2, row 3 by a rule, and row 4."""
    deployment, first = deploy(1, bank.model), bank.ids()[0]
    card = {"entity": "c0ffee", "context": {"card": "****1111", "merchant": MARKUP}, "review": first}
    alerts = [flagged(bank, row, **card, amount=100.0, value=50.0, repeat=row > 0) for row in range(3)]
    alerts += [
        flagged(bank, 3, amount=40.0, value=20.0, rule="<i>abroad</i>", context={"merchant": "=1+1"}),
        flagged(bank, 4, amount=20.0, value=10.0, entity="c0ffee"),
    ]
    deployment.produce(deployment.topics.flagged, alerts)
    return deployment


def verdicts(deployment, *names):
    """What a reader of committed messages finds: each one's id, finding, and these headers."""
    return [
        (each.key().decode(), *(dict(each.headers()).get(name, b"").decode() for name in ("verdict", *names)))
        for each in deployment.read(deployment.topics.cases)
    ]


def row_of(page, review_id):
    return page.locator(f"#rows li[data-id='{review_id}']")


def listed(page):
    return page.locator("#rows li").evaluate_all("rows => rows.map(row => row.dataset.id)")


def expect_open(page, review_id):
    expect(page.locator("#review:not([aria-busy]) form")).to_have_attribute("data-review", review_id)
    expect(page.locator(".saving")).to_have_count(0)


def test_an_alert_appears_is_confirmed_reaches_the_learner_and_is_still_decided_after_a_restart(
    deploy, card_payments, visit
):
    deployment = deploy(0)
    deployment.ccrwatch("init", "--events", f"{deployment.name}-payments", "--partitions", 1)
    deployment.ccrwatch("promote", card_payments.model)
    deployment.ccrwatch("warm", card_payments.folder / "history.csv", "--labels", card_payments.labels)
    deployment.start()
    with PageProcess(*deployment.flags, "--by", "Zoë") as server:
        page = visit(server.await_link())
        assert "token" not in page.url
        expect(page.get_by_text("No alerts yet")).to_be_visible()
        deployment.ccrwatch("publish", card_payments.folder / "live.csv", "--to", "25%")
        deployment.drain_events(f"{deployment.name}-payments", 1500)
        alerts = [event for event in deployment.events() if event["alert"]]
        expect(page.locator("#rows li")).to_have_count(len({event["review"] for event in alerts}))

        review_id = page.locator("#verdict").get_attribute("data-review")
        own = [event for event in alerts if event["review"] == review_id]
        expect(page.locator("#review [name=only]")).to_have_count(len(own))
        expect(page.locator(".payment")).to_contain_text(own[0]["context"]["card"])
        expect(page.locator(".reasons li rect")).to_have_count(len(own[0]["reasons"]))
        expect(page.locator(".reasons")).to_contain_text(own[0]["reasons"][0]["value"])
        page.get_by_text("Everything that the model saw").click()
        expect(page.locator(".values")).to_contain_text("card_count_1h")
        page.get_by_role("button", name="Fraud").click()
        expect(page.locator("#toast")).to_contain_text("Saved")
        assert sorted(verdicts(deployment, "by")) == sorted((each["id"], "case", "Zoë") for each in own)
        deployment.wait_for_learner(verdicts=len(own))
        page.keyboard.press("3")
        expect(page.locator("#models")).to_contain_text(f"has learned from {len(own)} verdict")
        expect(page.locator(".tile").first).to_contain_text("1 of 1 decided review")
    expect(page.locator("#trouble")).to_contain_text("server does not answer")

    with PageProcess(*deployment.flags) as server:
        page = visit(server.await_link() + "&state=fraud")
        assert listed(page) == [review_id]
        expect(page.locator(".decided")).to_contain_text("Fraud, decided by Zoë")


def test_of_two_analysts_the_second_is_told_who_was_first_and_no_row_moves_under_her_pointer(
    raised, bank, serve, visit
):
    ids = bank.ids()
    ann, ben = (visit(serve(raised.settings, name)) for name in ("Ann", "Ben"))
    row_of(ben, ids[3]).hover()
    place = row_of(ben, ids[3]).bounding_box()
    ann.keyboard.press("f")
    raised.produce(raised.topics.flagged, [flagged(bank, 5, value=999.0)])
    expect(row_of(ben, ids[0])).to_contain_text("FraudAnn")
    expect(row_of(ben, ids[5])).to_be_visible()
    assert row_of(ben, ids[3]).bounding_box() == place

    ben.keyboard.press("g")
    expect(ben.locator("#outcome")).to_contain_text("Ann decided this first: fraud")
    expect(ben.locator("#toast")).to_be_empty()
    assert verdicts(raised, "by") == [(each, "case", "Ann") for each in ids[:3]]
    ben.mouse.move(900, 500)
    wait_for(lambda: [each for each in listed(ben) if each != ids[0]] == [ids[5], *ids[3:5]], "the order")


def test_when_the_broker_goes_away_during_a_verdict_nothing_is_lost_or_falsely_shown_as_saved(
    raised, bank, serve, visit
):
    ids = bank.ids()
    with closing(Relay(raised.settings.bootstrap)) as relay:
        page = visit(serve(replace(raised.settings, bootstrap=relay.bootstrap)))
        page.get_by_label("Note").fill("rang the holder")
        relay.cut_after(PRODUCE)
        page.get_by_role("button", name="Fraud").click()
        expect(page.locator("#outcome")).to_contain_text("The verdict was not saved")
        expect(page.locator("#trouble")).to_contain_text("verdicts cannot be saved")
        expect(page.locator("#toast")).to_be_empty()
        expect(row_of(page, ids[0])).to_have_attribute("data-state", "open")
        relay.mend()
        expect(page.locator("#trouble")).to_be_hidden()
        page.get_by_role("button", name="Fraud").click()
        expect(page.locator("#toast")).to_contain_text("Saved")
        assert verdicts(raised, "note") == [(each, "case", "rang the holder") for each in ids[:3]]

        expect_open(page, ids[3])
        relay.cut_after(END_TRANSACTION)
        page.keyboard.press("g")
        expect(page.locator("#outcome")).to_contain_text("The verdict may not have been saved")
        expect(page.locator("#toast")).to_be_empty()
        relay.mend()
        expect(page.locator(".decided")).to_contain_text("Genuine, decided by Ann")
        assert verdicts(raised)[3:] == [(ids[3], "cleared")]


def test_by_keyboard_on_a_tablet_a_verdict_spares_an_unticked_repeat_and_markup_stays_text(
    raised, bank, serve, visit
):
    ids, page = bank.ids(), visit(serve(raised.settings), TABLET)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    expect(row_of(page, ids[0])).to_contain_text(MARKUP)
    press("f", "Enter")  # no verdict on a review that is out of sight
    expect(page.locator(".payment")).to_contain_text(MARKUP)
    expect(page.locator(".time-line li")).to_have_count(2)
    press("t", *"10.4", "Enter", "n")
    page.keyboard.insert_text(MARKUP)
    press("Escape", "r", "Tab", "Tab", "Space", "f")
    expect_open(page, ids[3])
    expect(page.locator(".reasons")).to_contain_text("The rule <i>abroad</i> fired")
    assert verdicts(raised, "case-type", "note") == [(ids[row], "case", "10.4", MARKUP) for row in (0, 2)]

    press("u")
    expect_open(page, ids[0])
    expect(page.locator(".time-line")).to_contain_text(MARKUP)
    assert verdicts(raised)[2:] == [(ids[row], "withdrawn") for row in (0, 2)]
    assert page.locator("main img, main script, main i").count() == 0
    assert page.evaluate(
        "[...document.querySelectorAll('html, #review')].every(e => e.scrollWidth <= e.clientWidth)"
    )

    press("Escape", "/", *"=1+", "Enter")
    expect(page.locator("#rows li")).to_have_count(1)
    assert listed(page) == [ids[3]]
    assert page.title() != "ran"


def test_a_chargeback_file_shows_what_matched_and_is_sent_only_as_it_was_shown(
    raised, bank, serve, visit, tmp_path
):
    ids, page = bank.ids(), visit(serve(raised.settings))
    raised.produce(raised.topics.transactions, bank.messages(0, 20))
    lines = ["Transaction;Reason Code", f"{ids[10]};10.4", f"{ids[3]};4837", "=unknown;10.4"]
    (tmp_path / "june.csv").write_text("\n".join(lines))
    page.keyboard.press("2")
    page.get_by_label("chargeback file").set_input_files(tmp_path / "june.csv")
    expect(page.locator("#matched")).to_contain_text("Choose the column")
    page.get_by_label("The payment's id").select_option("Transaction")
    expect(page.locator("#matched")).to_contain_text("2 payments matched, 1 did not")

    raised.ccrwatch("label", ids[3], "--verdict", "cleared", "--by", "Ben")
    page.get_by_role("button", name="Send 2 verdicts").click()
    expect(page.locator("#matched")).to_contain_text("Sending replaces 1 earlier verdict")
    assert verdicts(raised) == [(ids[3], "cleared")]
    page.get_by_role("button", name="Send 2 verdicts").click()
    expect(page.locator("#matched")).to_contain_text("Kafka has 2 verdicts")
    expected = [(ids[3], "case", "4837", "Ann"), (ids[10], "case", "10.4", "Ann")]
    assert verdicts(raised, "case-type", "by")[1:] == expected
    with page.expect_download() as download:
        page.get_by_role("button", name="Download them").click()
    unmatched = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["id"] for row in unmatched] == ["'=unknown"]

    page.get_by_label("By id").fill(f"{ids[10]}, {ids[11]}")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Send 1 verdict").click()
    expect(page.locator("#matched")).to_contain_text("Kafka has 1 verdict")
    assert verdicts(raised)[3:] == [(ids[11], "case")]
