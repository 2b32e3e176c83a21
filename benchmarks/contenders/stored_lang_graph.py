from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from workloads import INSTRUCTIONS, MODEL


async def build(workload, url, stack):
    path = url.removeprefix("sqlite:///")
    kind = AsyncPostgresSaver if path == url else AsyncSqliteSaver
    saver = await stack.enter_async_context(kind.from_conn_string(path))
    await saver.setup()
    if kind is AsyncSqliteSaver:
        await saver.conn.execute("PRAGMA synchronous = FULL")
    model = ChatOpenAI(model=MODEL, use_responses_api=True)
    # Called from a tool, it saves through its caller's checkpointer.
    worker = create_agent(model, workload.functions(), system_prompt=INSTRUCTIONS)

    async def send_message(recipient_agent: str, message: str, additional_instructions: str) -> str:
        """Ask a colleague."""
        return (await worker.ainvoke({"messages": [("user", message)]}))["messages"][-1].text

    tools = [send_message] if workload.delegates else workload.functions()
    agent = create_agent(model, tools, system_prompt=INSTRUCTIONS, checkpointer=saver)

    async def turn(thread):
        given = {"messages": [("user", workload.message)]}, {"configurable": {"thread_id": thread}}
        return (await agent.ainvoke(*given, durability="sync"))["messages"][-1].text

    return turn
