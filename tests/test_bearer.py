import time

import jwt
import pytest
from fastmcp.server.auth.providers.jwt import JWTVerifier

from agency_swarm.integrations import BearerUser
from serving import Desk, app_of, in_process

SECRET = "s" * 32
TOKENS = JWTVerifier(public_key=SECRET, algorithm="HS256")


@pytest.mark.parametrize(
    ("claims", "secret", "statuses"),
    [
        ({"sub": "ann"}, SECRET, [200, 403]),
        ({"sub": "ann", "scopes": ["staff"]}, SECRET, [200, 403]),
        ({"sub": "ann", "scope": "read staff"}, SECRET, [200, 200]),
        ({"sub": "ann", "scope": "staff"}, "x" * 32, [401, 401]),
        ({"sub": "ann", "scope": "staff", "exp": int(time.time()) - 1}, SECRET, [401, 401]),
        ({"scope": "staff"}, SECRET, [401, 401]),
        (None, SECRET, [401, 401]),
    ],
)
async def test_a_token_names_the_customer_and_a_scope_admits_staff(claims, secret, statuses):
    staff = BearerUser(TOKENS, required_scopes=["staff"])
    app = app_of(Desk().agency, user_dependency=BearerUser(TOKENS), operator_dependency=staff)
    token = claims and jwt.encode(claims, jwt.Key.load(secret, "HS256"), "HS256")
    headers = {"authorization": f"Bearer {token}"} if token else {}
    async with in_process(app, headers=headers) as client:
        about, approvals = await client.get("/desk/about"), await client.get("/desk/approvals")
    assert [about.status_code, approvals.status_code] == statuses
    assert about.json().get("user") == ("ann" if about.is_success else None)


def test_staff_must_differ_from_customers():
    both = {"user_dependency": BearerUser(TOKENS), "operator_dependency": BearerUser(TOKENS, [])}
    with pytest.raises(ValueError, match="approve their own calls"):
        app_of(Desk().agency, **both)
    with pytest.raises(TypeError, match="is a list"):
        BearerUser(TOKENS, "staff")
