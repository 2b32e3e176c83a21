"""A script served over HTTP on the loopback interface."""

import contextlib
import socket
import threading
import time
from collections.abc import Generator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agents import ModelProvider, OpenAIProvider

from .script import Script, route_of

_API_KEY = "scripted"


class Provider(Script):
    """A `Script` behind a real server, for the whole HTTP path or for other clients.

    Inside `with Provider(...)`, agents reach it as they do a script. Any other client can be
    pointed at `url`, where the `"*"` replies answer, or at `url_for(agent)`. Use `serving()`
    to run the server without taking over the agents' models.
    """

    _server: _Server

    @property
    def url(self) -> str:
        return f"{self._origin}/v1"

    def url_for(self, agent: str) -> str:
        return self._origin + route_of(agent)

    @contextlib.contextmanager
    def serving(self) -> Generator[Self]:
        with _Server(self) as self._server:
            thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
            thread.start()
            try:
                yield self
            finally:
                self._server.shutdown()
                for connection in list(self._server.connections):
                    with contextlib.suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        self._entered.enter_context(self.serving())
        return super().__enter__()

    @property
    def _origin(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def provider_for(self, agent: str) -> ModelProvider:
        return OpenAIProvider(
            api_key=_API_KEY,
            base_url=self.url_for(agent),
            use_responses=self._api == "responses",
            use_responses_websocket=False,
        )


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server  # pyright: ignore[reportIncompatibleVariableOverride]

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            # A client that cancels hangs up in the middle of an answer.
            with contextlib.suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionAbortedError
        answer = self.server.script.answer(self.path, content, dict(self.headers))
        time.sleep(answer.delay)
        headers = "".join(f"{name}: {value}\r\n" for name, value in answer.headers.items())
        head = f"HTTP/1.1 {answer.status} \r\n{headers}transfer-encoding: chunked\r\n\r\n"
        chunks = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in answer.chunks]
        self.close_connection = answer.dropped
        self.wfile.write(
            b"".join([head.encode(), *chunks, b"" if answer.dropped else b"0\r\n\r\n"])
        )

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the access log out of test output."""
