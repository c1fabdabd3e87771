import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.review.access import Access
from ccrwatch.worker.review.server import listen, serving
from tests.deploy.tools import need
from tests.kafka.deployment import TIMEOUT_S

LAPTOP = {"width": 1366, "height": 768}
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]

expect.set_options(timeout=TIMEOUT_S * 500)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which(need("chromium"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a link with new cookies. A script's error or a breach of the content policy fails the test."""
    contexts, faults = [], []

    def open_link(link, viewport=LAPTOP):
        contexts.append(browser.new_context(viewport=viewport))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        )
        page.goto(link)
        return page

    yield open_link
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def serve():
    """Serves a page from this process, with a book of its own, and gives its link."""
    with ExitStack() as stack:

        def start(settings, analyst="Ann"):
            book = stack.enter_context(Book(settings).follow())
            return stack.enter_context(serving(book, Access(analyst), stack.enter_context(listen("0"))))

        yield start
