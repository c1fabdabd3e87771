"""Serve the page from threads of this process."""

from __future__ import annotations

import gc
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from ipaddress import ip_address
from threading import Thread
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import quoted
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.review.access import Access
from ccrwatch.worker.review.app import create_app
from ccrwatch.worker.review.missed import MAX_REQUEST_BYTES

LOOPBACK, USUAL_PORT = "127.0.0.1", 8464

_THREADS = 16  # a verdict holds one for seconds while Kafka is away
_CONNECTIONS = 500
_FIRST_READ_S = 8.0  # after that, the page says that it is loading


def listen(address: str, may_be_remote: bool = False) -> socket.socket:
    """With no address: the usual port on loopback, or else a free one."""
    host, _, port = (address or str(USUAL_PORT)).rpartition(":")
    if not (port.isascii() and port.isdecimal() and int(port[:6]) <= 65_535):
        raise InputError(f"--listen takes HOST:PORT or PORT, not {quoted(address)}")
    try:
        family, *_, place = socket.getaddrinfo(host.strip("[]") or LOOPBACK, port, type=socket.SOCK_STREAM)[0]
        if not (may_be_remote or ip_address(place[0]).is_loopback):
            raise InputError(
                f"{address} is beyond loopback, so the page needs authentication: "
                "give --proxy with the address of a proxy that signs analysts in"
            )
        return socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        if not address:
            return listen("0")
        raise InputError(f"cannot listen on {address}: {getattr(error, 'strerror', error)}") from error


@contextmanager
def serving(book: Book, access: Access, listener: socket.socket) -> Iterator[str]:
    """Yields the link, once a following book has read its topics or has had time to."""
    host, port = listener.getsockname()[:2]
    host = LOOPBACK if host == "0.0.0.0" else "::1" if host == "::" else host
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of each request that waits
    channels: dict[int, Any] = {}
    server: Any = create_server(
        create_app(book, replace(access, hosts=(*access.hosts, host))),
        channels,
        sockets=[listener],
        threads=_THREADS,
        connection_limit=_CONNECTIONS,
        asyncore_use_poll=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        ident="ccrwatch",
    )
    (thread := Thread(target=server.run, name="ccrwatch-review", daemon=True)).start()
    try:
        _await_first_read(book)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        yield url if access.proxies else f"{url}?token={access.token}"
    finally:
        server.task_dispatcher.shutdown(timeout=8)  # lets a verdict that is on its way finish
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join(2)


def _await_first_read(book: Book) -> None:
    deadline = time.monotonic() + _FIRST_READ_S
    while not (book.is_loaded or book.trouble or time.monotonic() > deadline):
        time.sleep(0.02)
    gc.freeze()  # else a full collection walks every past alert, while a page waits
