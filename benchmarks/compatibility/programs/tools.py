"""`BaseTool` and function tools that share a context, fail, and return an image."""

from pydantic import Field, field_validator

from agency_swarm import Agency, Agent, BaseTool, RunContextWrapper, ToolOutputImage, function_tool


class AddToBasket(BaseTool):
    """Put an item in the basket."""

    item: str = Field(description="What to add.")
    count: int = 1

    @field_validator("count")
    @classmethod
    def positive(cls, count):
        if count < 1:
            raise ValueError("Add at least one.")
        return count

    def run(self):
        self.context.set("basket", [*self.context.get("basket", []), self.item])
        return {"added": self.count, "for": self.context.get("customer")}


class Photo(BaseTool):
    """Show an item."""

    item: str

    class ToolConfig:
        strict = True

    async def run(self):
        return ToolOutputImage(image_url="data:image/png;base64,AAAA", detail="low")


@function_tool
def pay(ctx: RunContextWrapper, card: str) -> str:
    """Pay for the basket.

    Args:
        card: The card's name.
    """
    if card == "expired":
        raise RuntimeError("The card has expired.")
    return f"Paid for {ctx.context.get('basket')}."


def build(**options):
    shop = Agent(name="Shop", instructions="Sell.", model="gpt-4.1", tools=[AddToBasket, Photo])
    return Agency(shop, shared_tools=[pay], **options)


async def main(agency):
    first = await agency.get_response("Some tea.", context_override={"customer": "Ada"})
    context = dict(first.context_wrapper.context.user_context)
    return [first, context, await agency.get_response("I will pay.")]


def replies(t):
    return [
        t.call("AddToBasket", item="tea", count=0),
        t.call("AddToBasket", item="tea", count=2),
        t.call("Photo", item="tea"),
        "It is in the basket.",
        t.call("pay", card="expired"),
        t.call("pay", card="new"),
        "Paid.",
    ]
