"""A real model behind a real server. It is tiny, so these check structure and never wording."""

import json
import os
import shutil

import pytest
from agents import OpenAIProvider

from agency_swarm import Agency, Agent, AuctionSwarm, ModelSettings, RunConfig, function_tool
from agency_swarm.cli import local_model
from small_model import REPO

pytestmark = pytest.mark.timeout(180)


@pytest.fixture(scope="module")
def url():
    give_up = pytest.fail if os.environ.get("REQUIRE_LOCAL_MODEL") else pytest.skip
    if not shutil.which("llama-server"):
        give_up("llama.cpp's llama-server is not on the PATH.")
    if not (file := local_model.file_of(REPO)).exists():
        give_up("The model is not downloaded. `python dev.py test` does that.")
    with local_model.serving(file) as url:
        yield url


@pytest.fixture(params=["responses", "chat"])
def config(request, url):
    provider = OpenAIProvider(
        base_url=url, api_key="none", use_responses=request.param == "responses"
    )
    settings = ModelSettings(parallel_tool_calls=False)
    return RunConfig(model="smol", model_provider=provider, model_settings=settings)


async def test_two_turns(talk, config):
    agency = Agency(Agent(name="Host", instructions="Answer in one short sentence."))

    first = await talk(agency, "What is the capital of France?", run_config=config)
    second = await talk(agency, "And of Spain?", run_config=config)

    assert first.final_output.strip()
    assert second.usage["input_tokens"] > first.usage["input_tokens"] > 0
    assert [item["role"] for item in await agency.messages()] == ["user", "assistant"] * 2
    if talk.streamed:
        raw = [event.data for event in talk.events if event.type == "raw_response_event"]
        deltas = [data.delta for data in raw if data.type == "response.output_text.delta"]
        assert len(deltas) > 2
        assert "".join(deltas) == first.final_output + second.final_output


async def test_a_tool_call(talk, config):
    cities = []

    @function_tool
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return "It is sunny."

    agency = Agency(Agent(name="Host", tools=[get_weather]))
    result = await talk(agency, "What is the weather in Paris?", run_config=config)

    assert len(cities) == 1
    assert result.usage["request_count"] == 2
    assert result.final_output.strip()


async def test_a_delegation(talk, config):
    lead = Agent(name="Lead", model_settings=ModelSettings(tool_choice="required"))
    geographer = Agent(name="Geographer", instructions="Answer in one short sentence.")
    agency = Agency(lead, communication_flows=[lead > geographer])

    result = await talk(agency, "Ask Geographer: what is the capital of Peru?", run_config=config)

    question, answer = agency.thread_manager.get_conversation_history("Geographer", "Lead")
    (output,) = [item for item in await agency.messages() if "output" in item]
    assert question["role"] == "user"
    assert output["output"] == answer["content"][0]["text"]
    assert result.usage["request_count"] == 3


@pytest.mark.parametrize("config", ["chat"], indirect=True)
async def test_an_auction(config):
    """The server ignores a format over Responses, and this model is too small to follow words."""
    settings = ModelSettings(temperature=0, max_tokens=60)
    bidders = [Agent(name=name, model="smol", model_settings=settings) for name in ("Ann", "Bob")]
    auction = AuctionSwarm(bidders, scoring=lambda confidence, cost: (confidence, cost) != (0, 1))

    task = "What is the capital of France? Answer in one word."
    _, scores, answer = await auction.arun(task, run_config=config)

    assert json.loads(scores["content"]) == {"Ann": True, "Bob": True}, "A bid was not read."
    assert (answer["role"], bool(answer["content"].strip())) == ("Ann", True)
