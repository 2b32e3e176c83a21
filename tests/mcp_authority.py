"""A FastMCP server with its own authorization server, and a browser that signs in to it."""

import asyncio
import base64
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from fastmcp import FastMCP
from fastmcp.server.auth import AccessToken
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token, get_http_headers
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.requests import Request
from starlette.responses import JSONResponse

from agency_swarm.mcp import AuthorizationCodeResult
from mcp_support import listener, origin, serving


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Authority(InMemoryOAuthProvider):
    """The MCP SDK's handlers check PKCE, secrets and redirects. This adds who is who."""

    def __init__(self, address):
        options = ClientRegistrationOptions(enabled=True, valid_scopes=["read", "write"])
        super().__init__(base_url=address, client_registration_options=options)
        self.url = f"{address}/mcp"
        self.iss = str(self.issuer_url)
        self.people = {}
        self.grants = []
        self.listings = 0

    async def authorize(self, client, params):
        back = await super().authorize(client, params)
        self.people[query_of(back)["code"]] = get_http_headers()["x-person"]
        return f"{back}&{urlencode({'iss': self.iss})}"

    async def exchange_authorization_code(self, client, code):
        return self._issued(
            "code", code.code, await super().exchange_authorization_code(client, code)
        )

    async def exchange_refresh_token(self, client, old, scopes):
        tokens = await super().exchange_refresh_token(client, old, scopes)
        return self._issued("refresh", old.token, tokens)

    def _issued(self, grant, source, tokens):
        self.grants.append(grant)
        self.people[tokens.access_token] = self.people[tokens.refresh_token] = self.people[source]
        return tokens

    def around(self, app):
        """Add the client-credentials grant, which the SDK's handlers lack."""
        robot = b"Basic " + base64.b64encode(b"robot:s3cret")

        async def with_robots(scope, receive, send):
            self.listings += (b"mcp-method", b"tools/list") in scope.get("headers", ())
            if scope.get("path") != "/token" or (b"authorization", robot) not in scope["headers"]:
                return await app(scope, receive, send)
            form = await Request(scope, receive).form()
            self.grants.append(form["grant_type"])
            token = f"robot-{len(self.grants)}"
            self.people[token] = "robot"
            scopes = form["scope"].split()
            self.access_tokens[token] = AccessToken(token=token, client_id="robot", scopes=scopes)
            issued = {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
            return await JSONResponse(issued)(scope, receive, send)

        return with_robots


@contextmanager
def authority():
    listening = listener()
    auth = Authority(origin(listening))
    server = FastMCP("mail", auth=auth)

    @server.tool
    def whoami() -> str:
        return auth.people[get_access_token().token]

    @server.tool
    async def dawdle(seconds: float) -> str:
        await asyncio.sleep(seconds)
        return auth.people[get_access_token().token]

    @server.tool
    def scopes() -> str:
        return " ".join(get_access_token().scopes)

    with serving(auth.around(server.http_app()), listening):
        yield auth


class Browser:
    """Whoever sits at it signs in to every page that it is sent to."""

    def __init__(self, person="ann"):
        self.person = person
        self.visits = []
        self.handlers = {"redirect_handler": self.visit, "callback_handler": self.come_back}

    async def visit(self, url, follow=False):
        self.visits.append(url)
        async with httpx2.AsyncClient(follow_redirects=follow) as http:
            self.page = await http.get(url, headers={"x-person": self.person})

    async def come_back(self):
        return AuthorizationCodeResult(**query_of(self.page.headers["location"]))

    async def ask(self, server_name, url):
        await self.visit(url)
        return await self.come_back()
