"""An agent whose reply comes in parts, each once a file named with its number is there."""

import asyncio
from pathlib import Path

from agents import Model

from agency_swarm import Agency, Agent
from agency_swarm.testing import Script

PARTS = ["**First** one.\n\n- second\n- thi", "rd\n\nLast words", " never come."]


class Halting(Model):
    async def get_response(self, *arguments, **options):
        raise NotImplementedError

    async def stream_response(self, *arguments, **options):
        model = Script({"*": ["".join(PARTS)]}).provider_for("A").get_model("any")
        parts = enumerate(PARTS)
        async for event in model.stream_response(*arguments, **options):
            if event.type == "response.output_text.delta":
                for number, event.delta in parts:
                    while number and not Path(str(number)).exists():
                        await asyncio.sleep(0.02)
                    yield event.model_copy()
            else:
                yield event


Agency(Agent(name="A", model=Halting())).terminal_demo(reload=False)
