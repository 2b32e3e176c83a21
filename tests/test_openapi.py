import asyncio
import gzip
import json
from urllib.parse import parse_qsl, unquote

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from agency_swarm import ToolFactory
from agency_swarm.testing import Script, call
from agency_swarm.tools.utils import validate_openapi_spec
from loopback_api import Api
from support import list_tool_statuses, solo
from tool_support import by_hand, results_of

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


@pytest.fixture
def api():
    with Api() as api:
        yield api


def parameter(name, place="query", schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def body(schema, kind="application/json"):
    return {"required": True, "content": {kind: {"schema": schema}}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def document(api, *parameters, path="/teas", method="get", schemas=None, **operation):
    operation = {"operationId": "tea", "parameters": list(parameters), **operation}
    return {
        "openapi": "3.0.3",
        "servers": [{"url": f"{api.url}/v1/"}],
        "paths": {path: {method: operation}},
        "components": {"schemas": schemas or {}},
    }


def tool_of(spec, **options):
    (tool,) = ToolFactory.from_openapi_schema(spec, **options)
    return tool


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("shop.json", lambda spec: json.dumps(spec, indent="\t").encode("utf-8-sig")),
        ("shop.JSON", lambda spec: json.dumps(spec).encode("utf-16")),
        ("shop.yaml", lambda spec: yaml.safe_dump(spec).replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
async def test_a_schemas_folder_gives_tools_that_call_the_server(talk, api, tmp_path, name, saved):
    spec = document(
        api,
        *(parameter("id", "path", NUMBER), parameter("note"), parameter("X-Shelf", "header")),
        path="/teas/{id}",
        method="put",
        requestBody=body({"type": "object", "properties": {"name": TEXT}}),
    )
    (tmp_path / name).write_bytes(saved(spec))
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    agency = solo(
        schemas_folder=tmp_path,
        api_headers={name: {"Authorization": "Bearer k", "X-Unset": None}},
        api_params={name: {"shop": "leeds"}},
    )
    assert api.seen == []

    parameters = {"id": 7, "note": None, "X-Shelf": "top"}
    order = call("tea", parameters=parameters, requestBody={"name": "é"})
    assert await results_of(talk, agency, order) == ['{"ok": true}']

    (seen,) = api.seen
    assert (seen.method, seen.target) == ("PUT", "/v1/teas/7?shop=leeds")
    assert json.loads(seen.body) == {"name": "é"}
    names = ("Authorization", "X-Shelf", "X-Unset", "Content-Type")
    assert [seen.headers[n] for n in names] == ["Bearer k", "top", None, "application/json"]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ((404, {}, {"error": None}), 'HTTP 404 Not Found\n{"error": null}'),
        ((201, {}, [1]), "HTTP 201 Created\n[1]"),
        ((204, {}, b""), "HTTP 204 No Content"),
        ((200, {"Content-Type": "text/plain; charset=latin-1"}, b"th\xe9"), "thé"),
        (
            (200, {}, {"type": "text", "text": "a", "id": 1}),
            '{"type": "text", "text": "a", "id": 1}',
        ),
        (
            (200, {"Content-Type": "image/png"}, b"\x89PNG\0"),
            "HTTP 200 OK\nThe reply is binary (image/png), not text.",
        ),
    ],
)
async def test_the_model_reads_the_status_and_the_reply_as_sent(talk, api, reply, told):
    api.replies["/v1/teas"] = reply
    assert await results_of(talk, solo(tool_of(document(api))), call("tea")) == [told]


def test_code_gets_parsed_json_on_any_event_loop(api):
    tool = tool_of(json.dumps(document(api)))
    assert [asyncio.run(by_hand(tool)) for _ in range(2)] == [{"ok": True}] * 2


def test_any_text_stays_one_path_segment_and_one_query_value(api):
    tool = tool_of(document(api, parameter("q"), path="/teas/{id}/cup"))

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.text("./\\?#%2eE&=+;{} \né", min_size=3))
    def check(text):
        runner.run(by_hand(tool, parameters={"id": text, "q": text}))
        path, query = api.seen.pop().target.split("?")
        assert [unquote(part) for part in path.split("/")] == ["", "v1", "teas", text, "cup"]
        assert parse_qsl(query) == [("q", text)]

    with asyncio.Runner() as runner:
        check()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"parameters": {"id": ".."}}, "another path"),
        ({"parameters": {"id": "."}}, "another path"),
        ({"parameters": {"id": ""}}, "another path"),
        ({"parameters": {"id": None}}, "'id' is a required property"),
        ({"parameters": {"id": "a", "n": "many"}}, "parameters.n: 'many' is not of type 'integer'"),
        ({"parameters": {"id": "a", "colour": 1}}, "'colour' was unexpected"),
        ({"parameters": {"id": "a", "X-Note": "a\r\nX-Admin: 1"}}, "one line"),
        ({"parameters": []}, "not of type 'object'"),
    ],
)
async def test_a_bad_argument_is_a_tool_error(talk, api, arguments, reason):
    declared = parameter("n", schema=NUMBER), parameter("X-Note", "header")
    tool = tool_of(document(api, *declared, path="/teas/{id}"))
    (told,) = await results_of(talk, solo(tool), call("tea", **arguments))
    assert told.startswith("Error: invalid arguments")
    assert reason in told
    assert api.seen == []


async def test_the_model_neither_sees_nor_overrides_what_is_fixed(api):
    declared = [
        *(parameter("key", required=True), parameter("x-user", "header")),
        *(parameter("Host", "header"), parameter("filter", schema={"type": "object"})),
        *(parameter("session", "cookie"), parameter("theme", "cookie")),
    ]
    tool = tool_of(
        document(api, *declared, path="/{shop}"),
        headers={"X-User": "ann", "cookie": "session=s"},
        params={"key": "secret", "shop": "leeds"},
    )
    shown = tool.params_json_schema["properties"]["parameters"]["properties"]
    assert list(shown) == ["filter", "theme"]

    tries = {"key": "x", "shop": "x", "x-user": "x", "session": "x", "theme": "a; session=x"}
    await by_hand(tool, parameters=tries | {"filter": {"key": ["x"], "kind": "green"}})

    (seen,) = api.seen
    assert seen.target == "/v1/leeds?kind=green&key=secret"
    assert seen.headers.get_all("X-User") == ["ann"]
    assert seen.headers.get_all("Cookie") == ["session=s; theme=a%3B%20session%3Dx"]


async def test_redirects_are_followed_only_within_the_server(api):
    spec = document(api, method="post", requestBody=body(TEXT))
    tool = tool_of(spec, headers={"X-Key": "secret"}, params={"key": "secret"})
    with Api() as other:
        api.replies = {
            "/v1/teas": (307, {"Location": "/moved?key=secret"}, b""),
            "/moved": (303, {"Location": "/result"}, b""),
            "/result": (302, {"Location": f"{other.url}/file?key=secret&page=2"}, b""),
        }
        told = await by_hand(tool, requestBody="hi")

    assert told == f"HTTP 302 Found\nThe redirect to {other.url}/file?page=2 was not followed."
    assert other.seen == []
    assert [(s.method, s.target, s.body, s.headers["X-Key"]) for s in api.seen] == [
        ("POST", "/v1/teas?key=secret", b'"hi"', "secret"),
        ("POST", "/moved?key=secret", b'"hi"', "secret"),
        ("GET", "/result?key=secret", b"", "secret"),
    ]


async def test_a_long_slow_or_missing_reply_is_explained_without_the_key(api):
    spec, fixed = document(api), {"key": "secret"}
    api.replies["/v1/teas"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 2**23))
    start, note = (await by_hand(tool_of(spec))).split("\n")
    assert (len(start), note[:23]) == (2**20, "[Cut at 1,048,576 bytes")

    api.replies["/v1/teas"] = (200, {"Content-Length": "9"}, b"cut")
    cut = await by_hand(tool_of(spec, params=fixed))
    api.replies["/v1/teas"] = (200, {}, api.trickle)
    slow = await by_hand(tool_of(spec, params=fixed, timeout=0.1))
    assert "did not answer within 0.1 seconds" in slow
    assert all("may still have taken effect" in t and "secret" not in t for t in (cut, slow))


@pytest.mark.parametrize(
    ("options", "value", "query"),
    [
        ({}, [1, True, 2.0], "p=1&p=true&p=2"),
        ({"explode": False}, ["a", "b"], "p=a,b"),
        ({"style": "pipeDelimited"}, ["a", "b"], "p=a|b"),
        ({"style": "deepObject"}, {"a": {"b": [5]}}, "p[a][b][0]=5"),
        ({"content": {"application/json": {"schema": {}}}}, {"a": 1}, 'p={"a":1}'),
    ],
)
async def test_query_styles(api, options, value, query):
    tool = tool_of(document(api, parameter("p", schema={}, **options)))
    await by_hand(tool, parameters={"p": value})
    assert unquote(api.seen[0].target) == f"/v1/teas?{query}"


@pytest.mark.parametrize(
    ("kind", "value", "sent"),
    [
        ("application/x-www-form-urlencoded", {"a": "x&y", "b": {"c": 1}}, b"a=x%26y&b%5Bc%5D=1"),
        ("multipart/form-data", {"a": "x"}, b'name="a"\r\n\r\nx\r\n'),
        ("text/csv", "a,b", b"a,b"),
        ("application/merge-patch+json", {"a": None}, b'{"a":null}'),
    ],
)
async def test_body_types(api, kind, value, sent):
    tool = tool_of(document(api, method="post", requestBody=body({}, kind)))
    await by_hand(tool, requestBody=value)
    assert api.seen[0].headers.get_content_type() == kind
    assert sent in api.seen[0].body


SCHEMAS = {
    "Named": {
        "properties": {"id": NUMBER | {"readOnly": True}, "name": TEXT | {"pattern": r"\p{L}"}},
        "required": ["id", "name"],
    },
    "Node": {
        "allOf": [
            ref("Named"),
            {
                "properties": {
                    "note": TEXT | {"nullable": True},
                    "size": NUMBER | {"minimum": 0, "exclusiveMinimum": True},
                    "children": {"type": "array", "items": {"allOf": [ref("Node")]}},
                }
            },
        ]
    },
}


@pytest.mark.parametrize(("strict", "kept"), [(False, {"note": None}), (True, {})])
async def test_a_recursive_body_is_checked_and_its_gaps_are_not_sent(talk, api, strict, kept):
    spec = document(api, method="post", schemas=SCHEMAS, requestBody=body(ref("Node")))
    tool = tool_of(spec, strict=strict)
    leaf = {"name": "b", "note": None, "size": None, "children": None}
    good, bad = ({"name": "a", "children": [child]} for child in (leaf, leaf | {"size": 0}))

    calls = call("tea", requestBody=good), call("tea", requestBody=bad)
    _, refused = await results_of(talk, solo(tool), *calls)

    assert tool.strict_json_schema is strict
    assert "requestBody.children.0.size: 0 is less than or equal to" in refused
    (seen,) = api.seen
    assert json.loads(seen.body) == {"name": "a", "children": [{"name": "b", **kept}]}


def test_an_open_object_is_not_made_strict(api, caplog):
    spec = document(api, method="post", requestBody=body({"type": "object"}))
    assert not tool_of(spec, strict=True).strict_json_schema
    assert "tea is not strict" in caplog.text


async def test_a_base_that_lists_its_subtypes_is_no_endless_loop(api):
    schemas = {
        "Pet": {"oneOf": [ref("Cat")], "discriminator": {"propertyName": "kind"}},
        "Cat": {"allOf": [ref("Pet"), {"properties": {"lives": NUMBER}}]},
    }
    tool = tool_of(document(api, method="post", schemas=schemas, requestBody=body(ref("Pet"))))
    assert await by_hand(tool, requestBody={"lives": 9}) == {"ok": True}
    assert "requestBody.lives" in await by_hand(tool, requestBody={"lives": "nine"})


def test_references_that_fan_out_give_a_schema_of_bounded_size(api):
    schemas = {f"S{n}": {"properties": {k: ref(f"S{n + 1}") for k in "abc"}} for n in range(2000)}
    spec = document(
        api, method="post", schemas=schemas | {"S2000": TEXT}, requestBody=body(ref("S0"))
    )
    assert len(json.dumps(tool_of(spec).params_json_schema)) < 100_000


async def test_every_operation_gets_a_legal_name_of_its_own(talk, api):
    long = {"operationId": "x" * 80}
    paths = {
        "/teas/{id}": {"get": {}, "put": {"operationId": "teas/replace"}, "summary": "Teas"},
        "/teas/id": {"get": {}, "put": long, "post": long, "patch": {"operationId": "茶"}},
    }
    tools = ToolFactory.from_openapi_schema(document(api) | {"paths": paths})
    assert [tool.name for tool in tools[:2]] == ["get_teas_id", "teas_replace"]
    assert len({tool.name for tool in tools}) == 6
    await results_of(talk, solo(*tools), call(tools[2].name))
    assert api.seen[0].target == "/v1/teas/id"


def test_yaml_is_read_as_openapi_means_it(api):
    tool = tool_of(f"""
        servers:
          - url: http://127.0.0.1:{{port}}
            variables: {{port: {{default: {api.port}}}}}
        paths:
          /teas:
            parameters:
              - &base {{name: on, in: query, schema: {{enum: [NO, 2024-01-01, 010, 1.5, true]}}}}
              - {{<<: *base, name: off}}
            get: {{}}
    """)
    shown = tool.params_json_schema["properties"]["parameters"]["properties"]
    assert shown["on"] == shown["off"] == {"enum": ["NO", "2024-01-01", "010", 1.5, True]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"paths": {}}, "no 'paths'"),
        ({"swagger": "2.0"}, "Convert it"),
        ({"servers": [{"url": "/v1"}]}, "whole one"),
        ({"components": {}}, "GET /teas: .*points at nothing"),
        ({"components": {"schemas": {"A": ref("A")}}}, "back to itself"),
        ({"components": {"schemas": {"A": {"$ref": "other.json#/A"}}}}, "Bundle"),
    ],
)
def test_a_bad_document_is_an_error_naming_the_file(api, tmp_path, change, reason):
    spec = document(api, parameter("a", schema=ref("A")), schemas={"A": TEXT}) | change
    (tmp_path / "shop.json").write_text(json.dumps(spec))
    with pytest.raises(ValueError, match=rf"shop\.json: .*{reason}"):
        solo(schemas_folder=tmp_path)


def test_validation_wants_ids_and_descriptions(api):
    spec = document(api, description="List teas.")
    assert validate_openapi_spec(json.dumps(spec)) == spec
    for text, reason in [
        (json.dumps(document(api)), "GET /teas has no 'description'"),
        (json.dumps(document(api, operationId=None)), "no 'operationId'"),
        ('{"paths": {', "JSON or YAML"),
    ]:
        with pytest.raises(ValueError, match=reason):
            validate_openapi_spec(text)


async def test_a_function_gives_a_header_or_parameter_for_each_call(api, talk):
    async def session(ctx):
        return f"session={ctx.context.user}"

    declared = [parameter("customer", "path"), parameter("X-User", "header")]
    spec = document(api, *declared, parameter("session", "cookie"), path="/{customer}/teas")
    headers = {"X-User": lambda ctx: ctx.context.user, "Cookie": session}
    tool = tool_of(spec, headers=headers, params={"customer": lambda ctx: ctx.context.user})
    assert list(tool.params_json_schema["properties"]["parameters"]["properties"]) == ["session"]

    agency, lines = solo(tool), [call("tea", parameters={"session": "eve"}), "Done."]
    with Script({"A": lines * 3}) as script:
        for user in ("ann", "b/ob", None):
            await talk(agency.thread("c", user=user), "Tea?")
    assert [(s.target, s.headers["X-User"], s.headers["Cookie"]) for s in api.seen] == [
        ("/v1/ann/teas", "ann", "session=ann"),
        ("/v1/b%2Fob/teas", "b/ob", "session=b/ob"),
    ]
    assert "X-User has no value in this run" in script.requests[-1].results[0]


async def test_server_url_replaces_the_servers_of_the_document(api):
    spec = document(api, servers=[{"url": "/relative"}])
    await tool_of(spec, server_url=f"{api.url}/v2").on_invoke_tool(None, "{}")
    assert [seen.target for seen in api.seen] == ["/v2/teas"]


@pytest.mark.parametrize(("http_status", "expected"), [(201, "succeeded"), (500, "failed")])
async def test_step_status_follows_http_status(api, http_status, expected):
    api.replies["/v1/teas"] = (http_status, {}, b"")
    agency = solo(tool_of(document(api)))
    with Script({"A": [call("tea"), "Done."]}):
        record = await agency.get_run((await agency.get_response("Go.")).run_id)
    assert (len(api.seen), list_tool_statuses(record)) == (1, [("tea", expected)])
