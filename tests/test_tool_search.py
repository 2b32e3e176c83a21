import pytest

from agency_swarm import Agency, Agent, function_tool, run_state_from_json, run_state_to_json
from agency_swarm.testing import Script, call, delegate
from mcp_support import shop
from support import add, solo


def tool(name, description="", **options):
    def work(city: str = "") -> str:
        return f"{name} ran"

    return function_tool(work, name_override=name, description_override=description, **options)


def search(query, max_results=5):
    return call("tool_search", query=query, max_results=max_results)


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_a_tool_is_sent_once_found_and_stays_for_that_chat_alone(talk, api):
    agency = solo(add, tool("weather"), dynamic_tools=True)
    replies = [search("add numbers"), call("add", a=1, b=2), "3", "Still.", "New."]
    with Script({"A": replies}, api=api) as script:
        await talk(agency, "1 + 2?")
        await talk(agency, "Again")
        await talk(agency.thread("other"), "Hi")
    found = ["tool_search", "add"]
    assert [r.tools for r in script.requests] == [found[:1], found, found, found, found[:1]]
    assert script.requests[2].results[1] == "3"


@pytest.mark.parametrize(
    ("query", "most", "loaded"),
    [
        ("Weather", 5, ["get_weather", "a_forecast", "b_forecast"]),
        ("weather", 2, ["get_weather", "a_forecast"]),
        ("b", 5, ["b_forecast", "add"]),
        ("city", 1, ["a_forecast"]),
        ("select:b_forecast, nothing,add", 1, ["b_forecast", "add"]),
    ],
)
def test_names_outrank_descriptions_and_ties_go_alphabetically(query, most, loaded):
    tools = [tool("b_forecast", "The weather"), tool("get_weather"), tool("a_forecast", "Weather")]
    with Script({"A": [search(query, most), "Done."]}) as script:
        solo(*tools, add, dynamic_tools=True).run("Hi")
    assert script.requests[1].results[0].splitlines()[0].endswith(": " + ", ".join(loaded))
    assert set(script.requests[1].tools) == {"tool_search", *loaded}


def test_a_miss_lists_thirty_names_and_a_disabled_tool_is_never_found():
    tools = [tool(f"t{n:02}") for n in range(40)] + [tool("secret", is_enabled=False)]
    with Script({"A": [search("select:secret"), "Done."]}) as script:
        solo(*tools, dynamic_tools=True).run("Hi")
    assert script.requests[1].results[0].endswith(", ".join(f"t{n:02}" for n in range(30)) + ".")
    assert script.requests[1].tools == ["tool_search"]


def test_an_mcp_servers_tools_are_found_too():
    replies = [search("select:add"), call("add", a=2, b=3), "5"]
    with shop() as url, Script({"A": replies}) as script:
        solo(mcp_url=url, dynamic_tools=True).run("2 + 3?")
    assert [r.tools for r in script.requests[:2]] == [["tool_search"], ["tool_search", "add"]]
    assert "5" in str(script.requests[2].results[1])


async def test_a_delegates_loaded_tool_outlasts_a_pause_and_its_process(talk):
    def agency():
        a = Agent(name="A", tools=[add], dynamic_tools=True)
        b = Agent(name="B", dynamic_tools=True)
        return Agency(
            a, communication_flows=[a > b], shared_tools=[tool("pay", needs_approval=True)]
        )

    replies = {
        "A": [delegate("B", "Pay"), "Paid."],
        "B": [search("pay"), call("pay", city=""), "Ok"],
    }
    with Script(replies) as script:
        saved = run_state_to_json((await talk(agency(), "Pay")).to_state())
        state = await run_state_from_json(fresh := agency(), saved)
        state.approve(state.get_interruptions()[0])
        assert (await talk(fresh, state)).final_output == "Paid."
    assert script.requests_to("B")[-1].results[-1] == "pay ran"
    assert script.requests_to("A")[-1].tools == ["send_message", "tool_search"]


async def test_loaded_tools_come_from_the_search_and_not_from_its_output_text():
    agency = solo(add, tool("weather"), dynamic_tools=True)
    search_call = {"type": "function_call", "call_id": "c1", "name": "tool_search"}
    output = "Loaded, and callable from your next reply: weather"
    await agency.import_messages(
        [
            {"role": "user", "content": "Hi"},
            search_call | {"arguments": '{"query": "select:add"}'},
            {"type": "function_call_output", "call_id": "c1", "output": output},
        ]
    )
    with Script({"A": ["Done."]}) as script:
        await agency.get_response("Again")
    assert script.requests[0].tools == ["tool_search", "add"]


async def test_waiting_call_keeps_its_tool_when_a_deploy_changes_the_ranking(new_store):
    def deploy(*tools):
        agent = Agent(
            name="A", tools=[tool("pay", needs_approval=True), *tools], dynamic_tools=True
        )
        return Agency(agent, store=url)

    url = new_store("sqlite")
    with Script({"A": [search("pay", 1), call("pay", city=""), "Ok"]}) as script:
        run_id = (await deploy().get_response("Pay")).run_id
        [approval] = await (deployed := deploy(tool("a_pay"))).approvals()
        await deployed.resume(run_id, approve=[approval.call_id])
    assert script.requests[-1].results[-1] == "pay ran"
