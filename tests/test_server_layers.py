import json
import time

import pytest
from hypothesis import given, settings, strategies as st
from mcp.server.auth.provider import AccessToken
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.testclient import TestClient
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from agency_swarm.integrations.auth import Access
from agency_swarm.integrations.limits import ServerLimits, nests_deeper
from agency_swarm.integrations.loopback import listening_host
from agency_swarm.integrations.serving import layers
from serving import served

OPEN = Access(allow_anonymous=True)
KEYED = Access(api_keys=["one", "two"], public_paths=["/health"])


def app_with(access, limits=None, **options):
    async def echo(request):
        return JSONResponse({"size": len(await request.body()), "auth": request.scope.get("auth")})

    async def greet(socket):
        await socket.accept()
        await socket.send_text("hello")
        await socket.close()

    routes = [WebSocketRoute("/socket", greet), Route("/{any:path}", echo, methods=["GET", "POST"])]
    return Starlette(routes=routes, middleware=layers(access, limits or ServerLimits(), **options))


def status(access, path="/", **headers):
    sent = {name.replace("_", "-"): value for name, value in headers.items()}
    return TestClient(app_with(access)).get(path, headers=sent).status_code


def test_a_key_comes_as_a_header_or_a_bearer_token():
    assert status(KEYED, authorization="bearer two") == status(KEYED, x_api_key="one") == 200
    assert status(KEYED, "/health") == 200
    assert status(KEYED, "/health/") == status(KEYED, authorization="Basic one") == 401
    assert status(KEYED, x_api_key="on", authorization="Bearer one") == 401
    assert status(KEYED, x_api_key="é".encode()) == status(Access(), x_api_key="one") == 401
    denied = TestClient(app_with(KEYED)).get("/")
    assert (denied.json(), denied.headers["www-authenticate"]) == (
        {"error": "unauthorized"},
        "Bearer",
    )


def test_public_paths_are_those_below_the_mount():
    client = TestClient(Starlette(routes=[Mount("/api", app_with(KEYED))]))
    assert [client.get(path).status_code for path in ("/api/health", "/api/x")] == [200, 401]


def test_the_first_layer_that_is_set_decides_alone():
    async def check(credential, headers):
        return {"known": {"tenant": headers.get("tenant")}, "one": False}[credential]

    access = Access(auth=check, api_keys=["one", "two"])
    assert [status(access, x_api_key=key) for key in ("known", "one", "two")] == [200, 401, 401]
    reply = TestClient(app_with(access)).get("/", headers={"x-api-key": "known", "tenant": "t"})
    assert reply.json()["auth"] == {"tenant": "t"}
    with pytest.raises(ValueError, match="admits everyone"):
        Access(allow_anonymous=True, api_keys=["one"])


def test_a_verified_token_must_be_unexpired_and_have_the_scopes():
    class Verifier:
        async def verify_token(self, token):
            expires = int(time.time()) + (-1 if token == "old" else 60)
            scopes = [] if token == "narrow" else ["run"]
            found = AccessToken(token=token, client_id="c", scopes=scopes, expires_at=expires)
            return None if token == "one" else found

    access = Access(token_verifier=Verifier(), required_scopes=["run"], api_keys=["one"])
    tokens = ("good", "old", "narrow", "one")
    assert [status(access, x_api_key=token) for token in tokens] == [200, 401, 401, 401]


async def test_a_websocket_passes_the_same_layer():
    async with served(app_with(KEYED)) as client:
        url = f"ws://127.0.0.1:{client.base_url.port}/socket"
        for way in (
            {"additional_headers": {"x-api-key": "one"}},
            {"subprotocols": ["bearer", "two"]},
            {"subprotocols": ["bearer-escaped", "t%77o"]},
        ):
            async with connect(url, **way) as socket:
                assert await socket.recv() == "hello"
        async with connect(url, subprotocols=["bearer", "three"]) as socket:
            with pytest.raises(ConnectionClosed) as closed:
                await socket.recv()
        assert closed.value.rcvd.code == 1008


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"host": "localhost:8000", "origin": "http://127.0.0.1:3000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "rebound.example:8000"}, 403),
        ({"host": "127.0.0.1.rebound.example"}, 403),
        ({"origin": "https://site.example"}, 403),
        ({"origin": "http://localhost.site.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_with_no_authentication_only_loopback_hosts_and_origins_are_served(headers, expected):
    assert status(OPEN, **headers) == expected
    assert status(KEYED, x_api_key="one", **headers) == 200


def test_named_origins_and_hosts_are_served_but_not_every_origin():
    app = app_with(OPEN, cors_origins=["https://a.example", "*"], allowed_hosts=["api.example"])
    client = TestClient(app, headers={"host": "api.example:443"})
    named = client.get("/", headers={"origin": "https://a.example"})
    assert named.headers["access-control-allow-origin"] == "https://a.example"
    assert client.get("/", headers={"origin": "https://b.example"}).status_code == 403


def test_every_interface_is_the_default_only_behind_authentication(caplog):
    assert (listening_host(None, False), listening_host(None, True)) == ("127.0.0.1", "0.0.0.0")
    assert (listening_host("localhost", False), caplog.text) == ("localhost", "")
    assert listening_host("0.0.0.0", False) == "0.0.0.0"
    assert "no authentication" in caplog.text


async def test_a_body_past_a_limit_is_refused_chunked_or_not():
    async def chunks(count):
        for _ in range(count):
            yield b"x" * 100

    async with served(app_with(OPEN, ServerLimits(body_bytes=1000, nesting=3))) as client:
        assert (await client.post("/", content=chunks(10))).json()["size"] == 1000
        assert (await client.post("/", content=chunks(11))).status_code == 413
        assert (await client.post("/", content=b"x" * 1001)).status_code == 413
        assert (await client.post("/", json=[[["[[[["]]])).status_code == 200
        assert (await client.post("/", json=[[[{}]]])).status_code == 422


def depth(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(inner, list) else 0


TEXT = st.text('"\\[]{}a', max_size=5)


@settings(derandomize=True, deadline=None)
@given(st.recursive(TEXT, lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=12))
def test_nesting_is_measured_exactly(value):
    text = json.dumps([value]).encode()
    assert nests_deeper(text, depth(value))
    assert not nests_deeper(text, depth(value) + 1)
