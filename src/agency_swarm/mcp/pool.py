"""The process's connections, each shared by every agent that describes the same one."""

import asyncio
import atexit
import threading
import time
from collections.abc import Hashable, Iterable

from agency_swarm.tools.owner import Owner

from . import background
from .clients import identity
from .connection import Connection
from .declared import Server
from .expiring import ExpiringConnection
from .oauth.users import User
from .signed_in import UserConnection, user_identity

# A web server builds its agents anew for each request, so a connection outlasts them for a while.
_ORPHAN_SECONDS = 300


class Pool:
    def __init__(self) -> None:
        self._connections: dict[Hashable, Connection] = {}
        self._mutex = threading.Lock()
        self._swept_at = time.monotonic()

    def connection(
        self, server: Server, user: User | None, holder: object, owner: Owner | None = None
    ) -> Connection:
        """Return the connection, perhaps unopened. It is kept for as long as `holder` lives.

        `user` is whose OAuth tokens it uses, and `owner` whose private session it is.
        """
        config = server.oauth
        key = identity(server.definition), config and user and user_identity(config, user), owner
        with self._mutex:
            if key not in self._connections:
                self._sweep()
                if config and user:
                    self._connections[key] = UserConnection(server, config, user)
                else:
                    connection_class = ExpiringConnection if owner else Connection
                    self._connections[key] = connection_class(server)
            self._connections[key].holders.add(holder)
            return self._connections[key]

    async def shutdown(self) -> None:
        """Close every connection and end every server process. The next use opens them again."""
        if background.is_running():
            await background.run(_close(list(self._connections.values())))

    def shutdown_sync(self) -> None:
        if background.is_running():
            background.submit(_close(list(self._connections.values()))).result()

    def _sweep(self) -> None:
        long_ago = time.monotonic() - _ORPHAN_SECONDS
        if self._swept_at < long_ago:
            self._swept_at = time.monotonic()
            connections = self._connections
            idle = [k for k, c in connections.items() if c.used_at < long_ago and not c.holders]
            background.submit(_close([connections.pop(key) for key in idle]))


async def _close(connections: Iterable[Connection]) -> None:
    await asyncio.gather(*(connection.close() for connection in connections))


default_mcp_manager = Pool()
atexit.register(default_mcp_manager.shutdown_sync)
