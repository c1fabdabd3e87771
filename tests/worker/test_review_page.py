"""Who is let in to the review page, and what it answers. No broker is needed for these."""

import csv
import io
import re
from urllib.parse import quote

import msgpack
import pytest

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.verdict import Finding
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.entries import Alert, GivenVerdict
from ccrwatch.worker.review.access import Access, parse_network
from ccrwatch.worker.review.app import create_app
from ccrwatch.worker.review.missed import MAX_FILE_BYTES
from ccrwatch.worker.settings import Settings
from tests.commands import ccrwatch

OWN = {"X-Requested-With": "ccrwatch"}
TEAM = Access(hosts=("review.example.com",), proxies=(parse_network("10.1.2.0/24"),))


def alert(number, **fields):
    event = {"id": f"p{number}", "time": 0, "score": 0.5, "alert": True, "partition": 0, "offset": number}
    return Alert.of(msgpack.packb(event | {"value": 1000 - number} | fields), "", 0)


@pytest.fixture
def book():
    book = Book(Settings(bootstrap=""))
    book.is_loaded = True
    return book


@pytest.fixture
def client(book):
    client = create_app(book, access := Access("Ann")).test_client()
    assert client.get(f"/?token={access.token}").status_code == 200
    return client


def listed(response):
    return re.findall(r'<li data-id="([^"]*)"', response.text)


def test_without_the_token_every_address_answers_401(book):
    app = create_app(book, Access())
    for rule in app.url_map.iter_rules():
        path, method = rule.rule.replace("<path:filename>", "frame.js"), min(rule.methods - {"OPTIONS"})
        for query in ("", "?token=", "?token=wrong", "?token=é"):
            response = app.test_client().open(path + query, method=method, headers=OWN)
            assert (response.status_code, response.headers.get("Set-Cookie")) == (401, None), path


def test_the_link_gives_a_cookie_that_scripts_cannot_read_and_the_policy_allows_nothing_foreign(book):
    response = create_app(book, access := Access()).test_client().get(f"/?token={access.token}")
    assert re.search("HttpOnly.*SameSite=Lax", response.headers["Set-Cookie"])
    assert access.token not in response.text
    sources = {
        word for each in response.headers["Content-Security-Policy"].split(";") for word in each.split()[1:]
    }
    assert sources == {"'none'", "'self'"}


@pytest.mark.parametrize("host", ["example.com", "localhost.example.com", "example.com@localhost", "[", ""])
def test_a_foreign_host_is_refused_even_with_the_token(book, host):
    client = create_app(book, access := Access()).test_client()
    assert client.get(f"/?token={access.token}", environ_overrides={"HTTP_HOST": host}).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {},
        OWN | {"Origin": "http://example.com"},
        OWN | {"Origin": "http://localhost:3000"},
        OWN | {"Origin": "null"},
        OWN | {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_another_site_cannot_post_with_an_analysts_cookie(client, headers):
    assert client.post("/verdict", json={}, headers=headers).status_code == 403
    assert client.post("/verdict", json={}, headers=OWN | {"Origin": "http://localhost"}).status_code == 400


def test_another_site_may_link_to_the_page_but_not_load_it(client):
    for use, code in (("document", 200), ("script", 403), ("iframe", 403)):
        assert (
            client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}).status_code
            == code
        )


def test_the_proxys_header_names_the_analyst_only_from_the_proxys_addresses(book, client):
    team, named = create_app(book, TEAM).test_client(), {"X-Forwarded-User": "Zoë".encode().decode("latin-1")}

    def get(peer, headers, path="/"):
        return team.get(
            path, "https://review.example.com", headers=headers, environ_base={"REMOTE_ADDR": peer}
        )

    team.set_cookie("ccrwatch-analyst", "Ben", domain="review.example.com")
    assert ">Zoë<" in get("10.1.2.3", named).text
    assert get("10.1.2.3", {}).status_code == 401
    assert get("10.1.3.3", named | {"X-Forwarded-For": "10.1.2.3"}).status_code == 403
    assert get("127.0.0.1", named, f"/?token={TEAM.token}").status_code == 403
    assert ">Ann<" in client.get("/", headers=named).text
    client.set_cookie("ccrwatch-analyst", quote("Bénédicte"))
    assert ">Bénédicte<" in client.get("/").text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "needs authentication"),
        (["--listen", "localhost"], "HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "HOST:PORT"),
        (["--user-header", "X-User"], "needs --proxy"),
        (["--proxy", "0.0.0.0/0"], "anyone"),
        (["--proxy", "gateway"], "an address or a range"),
    ],
)
def test_it_refuses_to_start_unsafely(flags, cause):
    assert cause in ccrwatch("review", *flags, fails=True).stderr


def test_an_upload_is_limited_and_may_not_be_packed(client):
    for content, code, cause in (
        (bytes(MAX_FILE_BYTES + 1), 413, "10 MB"),
        (bytes(2 * MAX_FILE_BYTES), 413, "10 MB"),
        (b"\x1f\x8b\x08", 400, "plain CSV"),
        (b"id\n" + b"p1\n" * 100_001, 200, "over 100,000 rows"),
    ):
        response = client.post("/missed", data={"file": (io.BytesIO(content), "a.csv")}, headers=OWN)
        assert (response.status_code, cause in response.text) == (code, True)


def test_filters_and_pages_choose_the_reviews(book, client):
    alerts = [
        alert(0, rule="abroad"),
        alert(1, time=DAY_MS, context={"shop": "Café"}),
        *map(alert, range(2, 60)),
    ]
    book.add(alerts, [GivenVerdict(0, "p2", Finding.CASE, "10.4", "Ben", 0, "", 0, None, "")])
    assert listed(client.get("/")) == ["p0", "p1", *(f"p{number}" for number in range(3, 51))]
    for query, expected in {
        "rule=abroad": ["p0"],
        "day=1970-01-02": ["p1"],
        "search=CAFÉ": ["p1"],
        "state=fraud": ["p2"],
        "state=all&type=10.4": ["p2"],
        "start=57": ["p58", "p59"],
        "start=999&search=p59": ["p59"],
    }.items():
        assert listed(client.get(f"/rows?{query}")) == expected
    assert "Show 1 review in other states" in client.get("/?type=10.4").text
    assert "No alert has this id" in client.get("/?review=p99").text
    assert "is not a day" in client.get("/?day=soon", headers={"Accept": "text/html"}).text


def test_an_export_holds_no_formula(book, client):
    verdict = GivenVerdict(0, "-1+1", Finding.CASE, "", "@Ben", 0, "=1+1\nsaid so", 0, None, "")
    book.add([alert(0, id="-1+1", amount=-5.0, rule="+rule", context={"=shop": "Café"})], [verdict])
    (row,) = csv.DictReader(io.StringIO(client.get("/reviews.csv?state=all").data.decode("utf-8-sig")))
    cells = [row[name] for name in ("id", "rules", "context", "by", "note", "amount")]
    assert cells == ["'-1+1", "'+rule", "'=shop Café", "'@Ben", "'=1+1\nsaid so", "-5.0"]


def test_before_the_alerts_are_read_the_pages_say_so_and_nothing_can_be_sent(book, client):
    book.is_loaded = False
    assert all("Reading the alerts" in client.get(path).text for path in ("/", "/results"))
    assert client.post("/missed", data={"ids": "p1"}, headers=OWN).status_code == 503
