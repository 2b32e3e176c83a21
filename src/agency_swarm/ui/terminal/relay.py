"""Take over what tools and loggers print during a chat. It can quote a model."""

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Generator
from typing import Any, TextIO, cast

from agency_swarm.terminal_text import inert

Sink = Callable[[str, TextIO], object]

_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class _Relay:
    def __init__(self, stream: TextIO, sink: Sink) -> None:
        self.stream = stream
        self.sink: Sink | None = sink

    def write(self, text: str) -> int:
        if self.sink is None:
            return self.stream.write(text)
        self.sink(inert(_COLOURS.sub("", text)), self.stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def relayed(sink: Sink) -> Generator[None]:
    """`sink` gets each text, made inert, with the stream it was meant for, from any thread."""
    relays = [_Relay(sys.stdout, sink), _Relay(sys.stderr, sink)]
    out, err = cast(list[TextIO], relays)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        for handler in cast(list[Any], logging.root.handlers):
            for relay in relays:
                if getattr(handler, "stream", None) is relay.stream:
                    handler.stream = relay
        try:
            yield
        finally:
            # Whoever has kept one writes straight through from now on.
            for relay in relays:
                relay.sink = None
