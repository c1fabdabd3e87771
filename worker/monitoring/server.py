"""The HTTP port: /metrics, /healthz and /readyz."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Thread
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import disable_created_metrics, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.monitoring.monitor import Monitor

LOOPBACK, USUAL_PORT = "127.0.0.1", 9464

_log = logging.getLogger("ccrwatch")


class _QuietHandler(WSGIRequestHandler):
    timeout = 30  # a client that says nothing does not keep its thread

    def handle(self) -> None:
        with suppress(OSError):  # a client that hangs up or stalls would get a traceback printed
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Standard error is for JSON logs."""


class _IPv6Server(ThreadingWSGIServer):
    address_family = socket.AF_INET6


@contextmanager
def serving(monitor: Monitor, address: str) -> Iterator[str]:
    """Yields the URL of the metrics. With no address: the usual port on loopback, or else a free one."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = make_wsgi_app(monitor.registry)
    # Each request has a new thread, and the allocator would keep a scrape's memory for every one of them.
    collector = ThreadPoolExecutor(1, "metrics")

    def answer(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path in ("/", "/metrics"):
            try:
                return list(collector.submit(metrics, request, start_response).result())
            except Exception:
                _log.exception("could not collect the metrics")
                status, text = "500 Internal Server Error", "see the log"
        else:
            status, text = _probe(monitor, path, request["QUERY_STRING"])
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    with collector, _listen(address) as server:
        server.set_app(answer)
        Thread(target=server.serve_forever, name="http", daemon=True).start()
        host = str(server.server_address[0])
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
        finally:
            server.shutdown()


def _probe(monitor: Monitor, path: str, query: str) -> tuple[str, str]:
    if path == "/healthz":
        trouble = monitor.why_not_alive()
    elif path == "/readyz":
        trouble = monitor.why_not_ready(exclude_stopped=("exclude", "stopped") in parse_qsl(query))
    else:
        return "404 Not Found", "try /metrics, /healthz or /readyz"
    return ("503 Service Unavailable", trouble) if trouble else ("200 OK", "ok")


def _listen(address: str) -> ThreadingWSGIServer:
    host, _, port = (address or str(USUAL_PORT)).rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise InputError(f"metrics address {address!r} is not PORT or HOST:PORT")
    kind = _IPv6Server if ":" in host else ThreadingWSGIServer
    try:
        return kind((host.strip("[]") or LOOPBACK, int(port)), _QuietHandler)
    except OSError as error:
        if not address:
            return _listen("0")
        raise InputError(f"cannot serve metrics on {address}: {error.strerror}") from error
