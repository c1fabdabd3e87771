"""A way to a broker that a test can cut, while others go on using the broker."""

import socket
import struct
from contextlib import suppress
from threading import Thread

PRODUCE, END_TRANSACTION = 0, 26  # Kafka's numbers for these requests


class Relay:
    """For one broker. It puts its own port in the broker's answers, so that clients keep coming to it."""

    def __init__(self, bootstrap):
        host, port = bootstrap.split(":")
        self._broker, self._listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        own_port = self._listener.getsockname()[1]
        self.bootstrap = f"127.0.0.1:{own_port}"
        self._ports = [host.encode() + struct.pack(">i", each) for each in (int(port), own_port)]
        self._connections, self._last_request, self.is_cut = [], None, False
        Thread(target=self._accept, daemon=True).start()

    def cut_after(self, request):
        """The broker gets the next request of this kind, but its answer and all that follows are lost."""
        self._last_request = request

    def cut(self):
        self.is_cut, self._last_request = True, None
        while self._connections:
            _hang_up(self._connections.pop())

    def mend(self):
        self.is_cut = False

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                if self.is_cut:
                    client.close()
                    continue
                broker, asked_last = socket.create_connection(self._broker), []
                self._connections += [client, broker]
                Thread(target=self._ask, args=[client, broker, asked_last], daemon=True).start()
                Thread(target=self._answer, args=[broker, client, asked_last], daemon=True).start()

    def _ask(self, client, broker, asked_last):
        with suppress(OSError, ValueError):
            for frame in _frames(client):
                if int.from_bytes(frame[4:6]) == self._last_request:
                    asked_last.append(frame[8:12])  # its answer repeats this number
                broker.sendall(frame)
        _hang_up(broker)

    def _answer(self, broker, client, asked_last):
        with suppress(OSError, ValueError):
            for frame in _frames(broker):
                if frame[4:8] in asked_last:
                    return self.cut()
                client.sendall(frame.replace(*self._ports))


def _frames(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection.makefile("rb") as stream:
        while length := stream.read(4):
            yield length + stream.read(int.from_bytes(length))


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
