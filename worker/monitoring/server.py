"""The HTTP port: /metrics, /healthz and /readyz."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import disable_created_metrics, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from ingest.errors import InputError
from worker.monitoring.monitor import Monitor

LOOPBACK, USUAL_PORT = "127.0.0.1", 9464


class _QuietHandler(WSGIRequestHandler):
    timeout = 30  # a client that says nothing does not keep its thread

    def log_message(self, format: str, *args: object) -> None:
        """Standard error is for JSON logs."""


class _IPv6Server(ThreadingWSGIServer):
    address_family = socket.AF_INET6


@contextmanager
def serving(monitor: Monitor, address: str) -> Iterator[str]:
    """Yields the URL of the metrics. With no address: the usual port on loopback, or else a free one."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = make_wsgi_app(monitor.registry)
    probes = {"/healthz": monitor.why_not_alive, "/readyz": monitor.why_not_ready}

    def answer(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path in ("/", "/metrics"):
            return list(metrics(request, start_response))
        trouble = probes[path]() if path in probes else "try /metrics, /healthz or /readyz"
        status = "404 Not Found" if path not in probes else "503 Service Unavailable" if trouble else "200 OK"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{trouble or 'ok'}\n".encode()]

    with _listen(address) as server:
        server.set_app(answer)
        Thread(target=server.serve_forever, name="http", daemon=True).start()
        host = str(server.server_address[0])
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
        finally:
            server.shutdown()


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
