"""An agent with many tools is sent only those that it searches for."""

from agency_swarm import Agent, function_tool


def stock_tool(shop):
    def stock(tea: str) -> str:
        return f"Shop {shop} has {len(tea) * shop} tins of {tea}."

    description = f"Count the tins of a tea in shop {shop}."
    return function_tool(stock, name_override=f"stock_{shop}", description_override=description)


clerk = Agent(name="Clerk", tools=[stock_tool(shop) for shop in range(1, 101)], dynamic_tools=True)
print(clerk.run("How much oolong does shop 42 have?"))
print(f"{clerk.input_tokens} tokens, in place of {clerk.clone(dynamic_tools=False).input_tokens}.")
