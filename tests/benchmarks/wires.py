"""Kept-alive HTTP connections on one thread, for the loads that wrk cannot make."""

import select
import socket

import httptools

from tests.benchmarks.load import PATIENCE_SECONDS
from tests.benchmarks.workloads import WrongAnswer


class Wire:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self._host = f"127.0.0.1:{port}"
        self.fileno, self.close = self._socket.fileno, self._socket.close
        self.body, self.complete = b"", False

    def send(self, method, path, headers, body=""):
        self.body, self.complete = b"", False
        fields = headers | {"Host": self._host, "Content-Length": len(body.encode())}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._socket.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n{body}".encode())

    def receive(self):
        """Returns whether the response is whole."""
        if not (data := self._socket.recv(1 << 16)):
            raise WrongAnswer("The server closed a connection")
        self._parser.feed_data(data)
        if self.complete and (status := self._parser.get_status_code()) >= 300:
            raise WrongAnswer(f"HTTP {status}: {self.body[:300].decode()}")
        return self.complete

    def on_body(self, piece):
        self.body += piece

    def on_message_complete(self):
        self.complete = True


def readable(wires, seconds=None):
    """Without `seconds`, something is due. select(2), since epoll rounds a wait up to whole milliseconds."""
    ready, _, _ = select.select(wires, [], [], PATIENCE_SECONDS if seconds is None else seconds)
    if not ready and seconds is None:
        raise WrongAnswer(f"Some calls had no answer after {PATIENCE_SECONDS} s")
    return ready
