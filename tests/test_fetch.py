"""Every address that `fetch` is given here is loopback. Others meet only the pure `is_public`."""

import base64
import gzip
from ipaddress import ip_address

import pytest

from agency_swarm.files import fetch as fetching
from agency_swarm.files.fetch import FetchError, fetch, is_public
from agency_swarm.tools.utils import tool_output_file_from_url
from loopback_api import Api

NAMES = {
    "public.test": ["127.0.0.1"],
    "inner.test": ["127.0.0.2"],
    "both.test": ["127.0.0.1", "127.0.0.2"],
    "mapped.test": ["::ffff:127.0.0.1"],
}
PDF = b"%PDF-1.7 tea"


async def resolve(host):
    return NAMES[host]


def only_the_server(address):
    return str(address) == "127.0.0.1"


def get(url, **options):
    return fetch(url, **{"resolve": resolve, "permits": only_the_server} | options)


@pytest.fixture
def api():
    with Api() as api:
        api.named = f"http://public.test:{api.port}"
        yield api


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1"),
        *("192.0.0.100", "192.168.1.1", "198.18.0.1", "224.0.0.1", "240.0.0.1"),
        *("::", "::1", "fc00::1", "fe80::1", "fec0::1", "ff0e::1", "2001:db8::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "2002:a00:1::", "64:ff9b::a00:1", "64:ff9b:1::1"),
        "2001:0:4136:e378:8000:63bf:f5ff:fffe",
    ],
)
def test_these_are_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_these_are_public(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", "2130706433", "127.1", *NAMES]
)
async def test_loopback_is_refused_however_it_is_spelled(api, host):
    with pytest.raises(FetchError, match=r"public address|IPv4 or IPv6"):
        await fetch(f"http://{host}:{api.port}/", resolve=resolve)
    assert api.seen == []


async def test_the_system_resolver_is_the_default(api):
    with pytest.raises(FetchError, match="localhost is not a public address"):
        await fetch(f"http://localhost:{api.port}/")


async def test_one_private_address_among_several_is_enough(api):
    with pytest.raises(FetchError, match="not a public address"):
        await get(f"http://both.test:{api.port}/")
    assert api.seen == []


async def test_it_connects_to_the_address_it_checked(api, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", api.url)
    api.replies["/a"] = (200, {"Content-Type": "image/png; x=1"}, b"picture")
    answers = iter([["127.0.0.1"], ["127.0.0.2"]])

    async def rebinding(host):
        return next(answers)

    fetched = await get(f"{api.named}/a", resolve=rebinding)

    assert (fetched.content_type, fetched.body) == ("image/png", b"picture")
    assert (api.seen[0].target, api.seen[0].headers["Host"]) == ("/a", f"public.test:{api.port}")
    assert list(answers) == [["127.0.0.2"]]


@pytest.mark.parametrize(
    ("location", "reason"),
    [
        ("http://inner.test:{port}/", "not a public address"),
        ("http://127.0.0.2:{port}/", "not a public address"),
        ("ws://public.test:{port}/", "only http"),
        ("file:///nothing", "only http"),
        ("/a", "more than 5 times"),
    ],
)
async def test_each_redirect_is_checked(api, location, reason):
    api.replies["/start"] = (301, {"Location": "a"}, b"")
    api.replies["/a"] = (302, {"Location": location.format(port=api.port)}, b"")
    with pytest.raises(FetchError, match=reason):
        await get(f"{api.named}/start")
    assert api.seen[1].target == "/a"


async def test_size_counts_after_decompression(api):
    api.replies["/"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(100_000)))
    assert (await get(api.named, max_bytes=100_000)).body == bytes(100_000)
    with pytest.raises(FetchError, match="larger than 99,999 bytes"):
        await get(api.named, max_bytes=99_999)


async def test_an_endless_reply_and_an_error_status_are_errors(api):
    api.replies = {"/slow": (200, {}, api.trickle), "/gone": (404, {}, b"No.")}
    with pytest.raises(FetchError, match=r"more than 0\.1 s"):
        await get(f"{api.named}/slow", seconds=0.1)
    with pytest.raises(FetchError, match="HTTP 404"):
        await get(f"{api.named}/gone")


async def test_a_pdf_under_another_type_is_inlined_and_all_else_keeps_its_url(api, monkeypatch):
    api.replies = {
        "/my%20menu.PDF": (200, {"Content-Type": "application/octet-stream"}, PDF),
        "/right.pdf": (200, {"Content-Type": "application/pdf"}, PDF),
        "/login.pdf": (200, {"Content-Type": "text/html"}, b"<p>Sign in"),
        "/gone.pdf": (404, {}, PDF),
    }
    menu = f"{api.url}/my%20menu.PDF?v=2"
    assert tool_output_file_from_url(menu).file_url == menu
    assert api.seen == []

    monkeypatch.setattr(fetching, "is_public", only_the_server)
    inlined = tool_output_file_from_url(menu)
    assert (inlined.filename, inlined.file_url) == ("my menu.PDF", None)
    assert inlined.file_data == f"data:application/pdf;base64,{base64.b64encode(PDF).decode()}"
    for name in ("right.pdf", "login.pdf", "gone.pdf", "notes.txt"):
        assert tool_output_file_from_url(f"{api.url}/{name}").file_url == f"{api.url}/{name}"
    assert len(api.seen) == 4
