import httpx2
from agents import Agent, RunConfig, Runner, function_tool, set_default_openai_api
from agents.mcp import MCPServerStreamableHttp

from workloads import INSTRUCTIONS, MODEL, adder_url


def _over_http():
    """The SDK has no OpenAPI tools, so this is the one that its users would write."""
    client = httpx2.AsyncClient(base_url=adder_url())

    @function_tool
    async def add(a: int, b: int) -> int:
        """Add two whole numbers."""
        return (await client.get("/add", params={"a": a, "b": b})).json()

    return add


def via_async(workload):
    config = RunConfig(tracing_disabled=True)
    tools = workload.functions(function_tool)
    set_default_openai_api("chat_completions" if workload.chat else "responses")
    agent = worker = Agent(name="Math", instructions=INSTRUCTIONS, model=MODEL, tools=tools)
    if workload.source == "mcp":
        server = MCPServerStreamableHttp({"url": f"{adder_url()}/mcp"}, cache_tools_list=True)
        agent.mcp_servers = [server]
    elif workload.source == "openapi":
        agent.tools = [_over_http()]

    @function_tool
    async def send_message(recipient_agent: str, message: str, additional_instructions: str) -> str:
        """Ask a colleague."""
        return (await Runner.run(worker, message, run_config=config)).final_output

    if workload.delegates:
        agent = Agent(name="Lead", instructions=INSTRUCTIONS, model=MODEL, tools=[send_message])
    items = [*workload.past_messages(), {"role": "user", "content": workload.message}]

    async def run():
        if agent.mcp_servers and not server.session:
            await server.connect()
        if workload.via != "streamed":
            result = await Runner.run(agent, items, run_config=config, max_turns=None)
            return result.final_output, result.context_wrapper.usage.total_tokens
        result = Runner.run_streamed(agent, items, run_config=config)
        deltas = [
            event.data.delta
            async for event in result.stream_events()
            if event.type == "raw_response_event"
            and event.data.type == "response.output_text.delta"
        ]
        return "".join(deltas), result.context_wrapper.usage.total_tokens

    return run


via_streamed = via_async
