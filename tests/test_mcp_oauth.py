"""Signing in, against a real authorization server."""

import asyncio
import gc
import hashlib
import os
import pty
import sys
import uuid
import weakref
import webbrowser

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from agency_swarm import (
    Agency,
    Agent,
    HostedMCPTool,
    MCPServerOAuth,
    Runner,
    enable_hosted_mcp_tool_oauth,
    function_tool,
)
from agency_swarm.mcp import MCPConnectionError, MCPManager, MCPOAuthConfig, default_mcp_manager
from agency_swarm.mcp.oauth import (
    AuthorizationCodeResult,
    MCPServerOAuthClient,
    create_oauth_provider,
    default_callback_handler,
    get_oauth_user_id,
    set_oauth_user_id,
    signing_in_with,
)
from agency_swarm.testing import Script, call
from mcp_authority import Browser, authority, query_of
from mcp_support import listener, offered, origin, results, text
from support import solo, until

SIGN_IN = call("authenticate_mcp_server", server_name="mail")
SIGNED_OUT = ["authenticate_mcp_server"]
WHOAMI = call("whoami")


@pytest.fixture(scope="module")
def running_authority():
    with authority() as auth:
        yield auth


@pytest.fixture
def auth(running_authority, monkeypatch, tmp_path):
    monkeypatch.setenv("AGENCY_SWARM_MCP_CACHE_DIR", str(tmp_path / "tokens"))
    running_authority.grants.clear()
    yield running_authority
    default_mcp_manager.shutdown_sync()


@pytest.fixture
def browser():
    return Browser()


@pytest.fixture
def mail(auth, browser):
    return lambda **options: MCPServerOAuth(auth.url, "mail", **browser.handlers | options)


@pytest.fixture
def free_uri():
    with listener() as listening:
        return f"{origin(listening)}/back"


async def test_each_user_signs_in_and_acts_as_themselves(talk, mail, browser):
    agency = solo(mcp_servers=[mail()])
    ann, bob = agency.thread("t", user="ann"), agency.thread("t", user="bob")
    assert (await offered(ann), browser.visits) == (SIGNED_OUT, [])

    assert (await results(ann, SIGN_IN, WHOAMI, talk=talk))[1] == "ann"
    assert await offered(bob) == await offered(agency) == SIGNED_OUT
    assert "not found" in (await results(bob, WHOAMI, talk=talk))[0]

    browser.person = "bob"
    assert (await results(bob, SIGN_IN, WHOAMI, talk=talk))[1] == "bob"
    assert await results(agency.thread("new", user="ann"), WHOAMI, talk=talk) == ["ann"]


async def test_the_thread_s_user_comes_before_every_other(mail):
    agent = Agent(name="A", mcp_servers=[mail()])
    agency, as_ann = Agency(agent), {"user_id": "ann"}
    await results(agency, SIGN_IN, context_override=as_ann)

    assert await results(agency.thread("t", user="ann"), WHOAMI) == ["ann"]
    assert await offered(agency.thread("t", user="bob"), context_override=as_ann) == SIGNED_OUT
    with Script({"A": ["One.", "Two.", "Three."]}) as script:
        await Runner.run(agent, "Go", context=as_ann)
        await Runner.run(agent, "Go", context=object())
        set_oauth_user_id("ann")
        await Runner.run(agent, "Go")
    assert ["whoami" in request.tools for request in script.requests] == [True, False, True]


async def test_a_runner_inside_a_tool_acts_for_the_thread_s_user(mail):
    inner = Agent(name="Inner", mcp_servers=[mail()])

    @function_tool
    async def ask_inner() -> str:
        return (await Runner.run(inner, "Go")).final_output

    agency = solo(ask_inner)
    replies = {"A": [call("ask_inner"), "Done."] * 2, "Inner": [SIGN_IN, "Done.", "Done."]}
    with Script(replies) as script:
        for user in ("ann", "bob"):
            await agency.thread("t", user=user).get_response("Go")
    assert ["whoami" in r.tools for r in script.requests_to("Inner")] == [False, True, False]


async def test_tokens_are_private_files_that_outlast_the_connection(mail, browser, tmp_path):
    def chat():
        agent = Agent(name="A", mcp_servers=[mail()])
        return Agency(agent, oauth_token_path=tmp_path / "own").thread("t", user="../ann@x")

    await results(chat(), SIGN_IN)
    (user,) = (tmp_path / "own").iterdir()
    (server,) = user.iterdir()
    assert user.name == f"ann_x-{hashlib.sha256(b'../ann@x').hexdigest()[:16]}"
    assert {file.name: file.stat().st_mode & 0o777 for file in server.iterdir()} == {
        "tokens.json": 0o600,
        "client.json": 0o600,
    }
    assert {folder.stat().st_mode & 0o777 for folder in (user.parent, user, server)} == {0o700}

    await default_mcp_manager.shutdown()
    assert (await results(chat(), WHOAMI), len(browser.visits)) == (["ann"], 1)

    await default_mcp_manager.shutdown()
    (server / "tokens.json").write_text("{")
    assert await offered(chat()) == SIGNED_OUT


@pytest.mark.parametrize("reconnect", [False, True])
async def test_an_expired_token_is_refreshed_without_the_person(auth, mail, browser, reconnect):
    agency = solo(mcp_servers=[mail()])
    await results(agency, SIGN_IN)
    for _ in range(2):
        auth.access_tokens.clear()
        if reconnect:
            await default_mcp_manager.shutdown()
        assert await results(agency, WHOAMI) == ["ann"]
    assert (auth.grants, len(browser.visits)) == (["code", "refresh", "refresh"], 1)


async def test_a_revoked_sign_in_is_asked_for_again_only_through_the_tool(auth, mail, browser):
    agency = solo(mcp_servers=[mail()])
    await results(agency, SIGN_IN)
    auth.access_tokens.clear()
    auth.refresh_tokens.clear()

    assert "Call authenticate_mcp_server" in (await results(agency, WHOAMI))[0]
    assert (await offered(agency), len(browser.visits)) == (SIGNED_OUT, 1)
    assert (await results(agency, SIGN_IN, WHOAMI))[1] == "ann"


async def test_signing_in_again_changes_the_account_or_nothing(auth, mail, browser, monkeypatch):
    agency = solo(mcp_servers=[mail()])
    await results(agency, SIGN_IN)
    browser.person = "ann-at-work"
    assert (await results(agency, SIGN_IN, WHOAMI))[1] == "ann-at-work"

    browser.person = "someone"
    monkeypatch.setattr(auth, "iss", "http://127.0.0.1:1")
    failure, who = await results(agency, SIGN_IN, WHOAMI)
    assert failure.startswith("Error: ") and "iss" in failure
    assert who == "ann-at-work"


async def test_a_tuple_from_the_callback_gets_the_fix(talk, mail):
    async def as_before():
        return "code", "state"

    agency = solo(mcp_servers=[mail(callback_handler=as_before)])
    (told,) = await results(agency, SIGN_IN, talk=talk)
    assert "AuthorizationCodeResult(code=code, state=state, iss=iss)" in told


async def test_a_registered_client_comes_from_the_environment(auth, mail, monkeypatch, tmp_path):
    auth.clients["app"] = OAuthClientInformationFull(
        client_id="app",
        client_secret="hush",
        token_endpoint_auth_method="client_secret_basic",
        redirect_uris=["http://127.0.0.1:1/back"],
        scope="read write",
    )
    for name, value in (("CLIENT_ID", "app"), ("CLIENT_SECRET", "hush")):
        monkeypatch.setenv(f"MAIL_{name}", value)
    monkeypatch.setenv("OAUTH_CALLBACK_URL", "http://127.0.0.1:1/back")

    agency = solo(mcp_servers=[mail(scopes=["read"])])
    assert (await results(agency, SIGN_IN, call("scopes")))[1] == "read"
    assert auth.access_tokens[next(reversed(auth.access_tokens))].client_id == "app"
    assert [file.name for file in tmp_path.rglob("*.json")] == ["tokens.json"]
    assert mail(use_env_credentials=False).get_client_id() is None


class Shelf:
    def __init__(self, key):
        self.key, self.kept = key, {}

    async def get_tokens(self):
        return self.kept.get((self.key(), "tokens"))

    async def set_tokens(self, tokens):
        self.kept[self.key(), "tokens"] = tokens

    async def get_client_info(self):
        return self.kept.get((self.key(), "client"))

    async def set_client_info(self, client):
        self.kept[self.key(), "client"] = client


@pytest.mark.parametrize("key", [get_oauth_user_id, lambda: "ann"], ids=["by user", "careless"])
async def test_a_storage_of_your_own_never_mixes_users(mail, key, tmp_path):
    shelf = Shelf(key)
    agency = solo(mcp_servers=[mail(storage=Shelf(key), storage_factory=lambda name, url: shelf)])
    assert (await results(agency.thread("t", user="ann"), SIGN_IN, WHOAMI))[1] == "ann"
    assert await offered(agency.thread("t", user="bob")) == SIGNED_OUT
    assert set(shelf.kept) == {("ann", "tokens"), ("ann", "client")}
    assert not (tmp_path / "tokens").exists()


@pytest.fixture
def soon_idle(monkeypatch):
    monkeypatch.setattr("agency_swarm.mcp.expiring._IDLE_SECONDS", 0.05)
    monkeypatch.setattr("agency_swarm.mcp.manager._SWEEP_SECONDS", 0)
    monkeypatch.setattr("agency_swarm.mcp.pool._ORPHAN_SECONDS", 0)


async def test_an_idle_connection_closes_but_never_during_a_call(auth, mail, browser, soon_idle):
    ann = solo(mcp_servers=[mail()]).thread("t", user="ann")
    assert (await results(ann, SIGN_IN, call("dawdle", seconds=0.4)))[1] == "ann"
    await asyncio.sleep(0.4)
    before = auth.listings
    assert await results(ann, WHOAMI) == ["ann"]
    assert auth.listings == before + 1  # a connection lists the tools as it opens
    assert (auth.grants, len(browser.visits)) == (["code"], 1)


async def test_users_who_have_gone_leave_only_their_tokens(mail, browser, soon_idle):
    kept, views = {}, weakref.WeakKeyDictionary()

    def storage(name, url):
        shelf = Shelf(get_oauth_user_id)
        shelf.kept, views[shelf] = kept, get_oauth_user_id()
        return shelf

    async def use(user, tool, arguments="{}"):
        set_oauth_user_id(user)
        (found,) = [each for each in await manager.get_tools() if each.name == tool]
        return await found.on_invoke_tool(None, arguments)

    manager = MCPManager(mcp_servers=[mail(storage_factory=storage)])
    await use("ann", "authenticate_mcp_server", '{"server_name": "mail"}')
    for user in "bcdef":
        await asyncio.sleep(0.1)
        set_oauth_user_id(user)
        await manager.get_tools()
        gc.collect()
    assert "f" in views.values() and not {"ann", "b"} & set(views.values())
    assert (await use("ann", "whoami"))["text"] == "ann"
    assert len(browser.visits) == 1


async def blocks_gained(work, times):
    """Return the growth of memory over the second `times` that `work` is done."""
    counts = []
    for _ in range(2):
        for _ in range(times):
            await work()
        gc.collect()
        counts.append(sys.getallocatedblocks())
    return counts[1] - counts[0]


async def test_memory_grows_with_neither_signed_out_runs_nor_tokens(mail):
    class Renewing(Shelf):
        async def get_tokens(self):
            return OAuthToken(access_token=uuid.uuid4().hex)

    assert await blocks_gained(MCPManager(mcp_servers=[mail()]).get_tools, 200) < 2000
    provider = await create_oauth_provider(mail(storage=Renewing(get_oauth_user_id)))
    assert await blocks_gained(provider.context.storage.get_tokens, 10_000) < 2000


async def test_concurrent_runs_substitute_their_own_handlers(talk, mail, browser):
    agency = solo(mcp_servers=[mail()])

    async def as_user(user):
        with signing_in_with(Browser(user).ask):
            return (await talk(agency.thread("t", user=user), "Go")).final_output

    def model(request):
        return [SIGN_IN, WHOAMI, *map(text, request.results[1:])][len(request.results)]

    with Script({"A": model}):
        assert await asyncio.gather(as_user("ann"), as_user("bob")) == ["ann", "bob"]
    assert browser.visits == []


async def test_own_and_shared_servers_have_one_sign_in_tool(auth, mail, browser):
    agent = Agent(name="A", mcp_url=auth.url, mcp_oauth=MCPOAuthConfig(**browser.handlers))
    agency = Agency(agent, shared_mcp_servers=[mail()])
    own, unknown = (call("authenticate_mcp_server", server_name=n) for n in ("127.0.0.1", "x"))

    assert await offered(agency) == SIGNED_OUT
    assert await results(agency, unknown) == ["Error: set server_name to one of: 127.0.0.1, mail."]
    await results(agency, own)
    browser.person = "bob"
    told = await results(agency, SIGN_IN, WHOAMI, call("mcp_mail__whoami"))
    assert told[1:] == ["ann", "bob"]


async def test_by_default_a_browser_opens_and_comes_back_to_loopback(
    auth, browser, free_uri, monkeypatch, capsys
):
    def open_browser(url):
        strays.append(httpx2.get(f"{free_uri}?code=stray&state=other").status_code)
        asyncio.run(browser.visit(url, follow=True))

    strays = []
    monkeypatch.setattr(webbrowser, "open", open_browser)
    agency = solo(mcp_servers=[MCPServerOAuth(auth.url, "mail", redirect_uri=free_uri)])

    assert (await results(agency, SIGN_IN, WHOAMI))[1] == "ann"
    await until(lambda: hasattr(browser, "page"))
    assert browser.visits[0] in capsys.readouterr().err
    assert (strays, browser.page.status_code) == ([404], 200)


async def test_the_default_callback_reports_a_refusal_or_a_busy_port(mail, free_uri):
    async def refuse(url):
        async with httpx2.AsyncClient() as http:
            await http.get(free_uri, params={"error": "denied", "state": query_of(url)["state"]})

    server = mail(redirect_uri=free_uri, redirect_handler=refuse, callback_handler=None)
    agency = solo(mcp_servers=[server])
    assert "refused: denied" in (await results(agency, SIGN_IN))[0]
    with listener(httpx2.URL(free_uri).port):
        assert "free loopback port" in (await results(agency, SIGN_IN))[0]


async def test_the_default_callback_takes_a_pasted_address(monkeypatch):
    keyboard, terminal = pty.openpty()
    with os.fdopen(terminal) as stdin, os.fdopen(keyboard, "wb", buffering=0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"oops\napp://back?code=c&state=s&iss=i\n")
        result = await default_callback_handler("app://back", timeout=10)
    assert result == AuthorizationCodeResult(code="c", state="s", iss="i")


async def test_client_credentials_need_no_person_and_are_renewed(talk, auth, monkeypatch):
    def robot(secret):
        grant = {"grant_type": "client_credentials", "client_id": "robot", "client_secret": secret}
        return solo(mcp_url=auth.url, mcp_oauth=grant | {"scopes": ["read"]})

    monkeypatch.setenv("ROBOT_SECRET", "s3cret")
    auth.access_tokens.clear()
    assert await results(robot("env:ROBOT_SECRET"), WHOAMI, talk=talk) == ["robot"]
    auth.access_tokens.clear()
    assert await results(robot("s3cret"), call("scopes"), talk=talk) == ["read"]
    assert auth.grants == ["client_credentials"] * 2
    with pytest.raises(MCPConnectionError, match="invalid_client"):
        await offered(robot("wrong"))


async def test_the_client_and_the_provider_work_without_an_agent(auth, mail, browser):
    async with MCPServerOAuthClient(mail()) as client:
        assert (await client.call_tool("whoami", {})).content[0].text == "ann"
    async with httpx2.AsyncClient(auth=await create_oauth_provider(mail())) as http:
        assert (await http.post(auth.url, json={})).status_code == 400
    assert len(browser.visits) == 1


async def test_a_hosted_tool_is_hidden_until_it_has_its_user_s_token(auth, browser):
    tool = HostedMCPTool({"type": "mcp", "server_label": "mail", "server_url": auth.url})
    agency = solo(enable_hosted_mcp_tool_oauth(tool))
    ann, bob = agency.thread("t", user="ann"), agency.thread("t", user="bob")
    with Script({"A": [SIGN_IN, "In.", "Again.", "Out."]}) as script, signing_in_with(browser.ask):
        await ann.get_response("Sign in")
        auth.access_tokens.clear()
        await ann.get_response("Later")
        await bob.get_response("Hi")

    before, after, later, other = script.requests
    assert before.tools == other.tools == SIGNED_OUT
    tokens = [each.body["tools"][0]["authorization"] for each in (after, later)]
    assert [auth.people[token] for token in tokens] == ["ann", "ann"]
    assert auth.grants == ["code", "refresh"] and tokens[1] in auth.access_tokens
    assert "authorization" not in tool.tool_config
    with pytest.raises(TypeError, match="use MCPServerOAuth"):
        enable_hosted_mcp_tool_oauth("mail")
