"""Download a URL that a model or a client supplied, without letting it reach a private network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from agency_swarm.connections import tls

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[Sequence[str]]]

REDIRECTS = frozenset({301, 302, 303, 307, 308})
MOST_REDIRECTS = 5

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` passes these: protocol assignments, on some Pythons, and Azure's host agent.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class FetchError(ValueError):
    """A URL was refused, or could not be downloaded. The message is fit to show its sender."""


@dataclass(frozen=True)
class Fetched:
    content_type: str
    body: bytes


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            inner = IPv4Address(address.packed[-4:])
        if inner:
            return is_public(inner)
        return address in _GLOBAL_UNICAST and address.is_global and not address.teredo
    special = address.is_multicast or any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not special


async def fetch(
    url: str,
    *,
    max_bytes: int = 20 * 2**20,
    seconds: float = 30,
    unless_type: str | None = None,
    resolve: Resolver | None = None,
    permits: Callable[[Address], bool] | None = None,
) -> Fetched:
    """GET a public http(s) URL, or raise `FetchError`.

    `max_bytes` counts after decompression, and `seconds` covers every redirect. A reply of the
    content type `unless_type` is not read: its body is empty. No proxy is used, since a proxy
    would look the name up again.
    """
    guard = _Guard(resolve or _system_resolver, permits or is_public)
    connector = aiohttp.TCPConnector(resolver=guard, use_dns_cache=False, ssl=tls())
    client = aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
    )
    try:
        async with client, asyncio.timeout(seconds):
            target = URL(url)
            for _ in range(MOST_REDIRECTS + 1):
                await guard.check(target)
                async with client.get(target, allow_redirects=False) as response:
                    if response.status not in REDIRECTS or "Location" not in response.headers:
                        return await _fetched(response, max_bytes, unless_type)
                    target = target.join(URL(response.headers["Location"]))
            raise FetchError(f"it redirects more than {MOST_REDIRECTS} times")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        reason = f"it took more than {seconds:g} s" if isinstance(error, TimeoutError) else error
        raise FetchError(f"Could not fetch {url[:200]!r}: {reason}.") from error


async def read_past(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Return the decompressed body, or if it is longer than `limit`, one byte more than that."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    del body[limit + 1 :]
    return bytes(body)


async def _fetched(response: aiohttp.ClientResponse, limit: int, unless: str | None) -> Fetched:
    if response.status != 200:
        raise FetchError(f"the server answered HTTP {response.status}")
    body = b"" if response.content_type == unless else await read_past(response, limit)
    if len(body) > limit:
        raise FetchError(f"it is larger than {limit:,} bytes")
    return Fetched(response.content_type, body)


async def _system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class _Guard(AbstractResolver):
    """Gives the connection the addresses it checked, so a second lookup cannot change them."""

    def __init__(self, resolve: Resolver, permits: Callable[[Address], bool]) -> None:
        self._look_up = resolve
        self._permits = permits
        self._checked: list[Address] = []

    async def check(self, url: URL) -> None:
        if url.scheme not in ("http", "https") or not (host := url.raw_host):
            raise FetchError("only http and https URLs are fetched")
        # aiohttp connects to such a host without asking its resolver.
        literal = ":" in host or host.replace(".", "").isdigit()
        addresses = [ip_address(a) for a in ([host] if literal else await self._look_up(host))]
        if not addresses or not all(map(self._permits, addresses)):
            raise FetchError(f"{host} is not a public address. Send the content itself instead")
        self._checked = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET6 if address.version == 6 else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in self._checked
        ]

    async def close(self) -> None:
        pass
