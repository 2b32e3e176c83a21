"""A run's OpenTelemetry spans, by the GenAI conventions. It is imported only if they are wanted."""

from collections.abc import Awaitable, Iterable
from typing import Any, cast

from agents import Agent, FunctionTool, ModelResponse
from agents.tool_context import ToolContext

from agency_swarm.coded import CodedAgent
from agency_swarm.history.items import Item, answered_id_of, call_id_of, message, texts_of
from agency_swarm.models.call import ModelCall
from agency_swarm.models.endpoint import Endpoint
from agency_swarm.records import meter_of
from agency_swarm.telemetry.spans import Span, described
from agency_swarm.usage import charge_for

from .approvals import Paused
from .intercepting import Interceptor
from .invocation import Invocation, as_text
from .sdk_loop import Stopped
from .shared import Run

_OPERATION = "gen_ai.operation.name"


class Observer:
    """Each method awaits some work inside its span."""

    async def run[T](self, top: Invocation, work: Awaitable[T]) -> T:
        run, name = top.run, top.ledger.speaker.name
        attributes = {
            "agency_swarm.name": name,
            "agency_swarm.run_id": run.id,
            "gen_ai.conversation.id": run.record.thread_id,
        }
        component = "Agency" if run.home.store else type(top.ledger.speaker).__name__
        attributes["agency_swarm.component"] = component
        with Span(f"{component}.run", attributes, top.ledger.speaker) as span:
            try:
                return await _unless_interrupted(span, work)
            finally:
                span.used(run.meter.totals())

    async def agent[T](self, invocation: Invocation, work: Awaitable[T]) -> T:
        ledger, agent = invocation.ledger, invocation.ledger.speaker
        operation, key = (
            ("invoke_workflow", "gen_ai.workflow.name")
            if isinstance(agent, CodedAgent)
            else ("invoke_agent", "gen_ai.agent.name")
        )
        attributes = {_OPERATION: operation, key: agent.name, **described(agent)}
        steps = ledger.run.journal.at(ledger.path)
        earlier = len(steps)
        with Span(f"{operation} {agent.name}", attributes, agent) as span:
            span.content("gen_ai.input.messages", lambda: _messages(steps[0].items))
            try:
                output = await _unless_interrupted(span, work)
            finally:
                span.used((invocation.members_used or meter_of(steps[earlier:])).totals())
            span.content(
                "gen_ai.output.messages", lambda: _messages([message("assistant", as_text(output))])
            )
            return output

    async def model(
        self, agent: Agent[Any], endpoint: Endpoint, call: ModelCall, work: Awaitable[ModelResponse]
    ) -> ModelResponse:
        url = endpoint.client.base_url if endpoint.client else None
        attributes = {
            _OPERATION: "chat",
            "gen_ai.provider.name": "openai" if url else _provider_of(endpoint),
            "gen_ai.request.model": endpoint.name,
            "gen_ai.agent.name": agent.name,
            "gen_ai.request.max_tokens": call.settings.max_tokens,
            "gen_ai.request.temperature": call.settings.temperature,
            "server.address": url and url.host,
            "server.port": url and url.port,
        }
        with Span(f"chat {endpoint.name or ''}".strip(), attributes, agent, remote=True) as span:
            text = call.instructions
            span.content("gen_ai.system_instructions", lambda: text and [_text(text)])
            span.content("gen_ai.input.messages", lambda: _messages(call.input.decode()))
            response = await work
            span.set("gen_ai.response.id", response.response_id)
            span.used(charge_for(endpoint.name, response.usage), counted=True)
            span.content("gen_ai.output.messages", lambda: _messages(response.to_input_items()))
            return response

    def tools(self, run: Run, agent: Agent[Any]) -> Interceptor:
        async def invoke(tool: FunctionTool, ctx: ToolContext[Any], arguments: str) -> Any:
            attributes = {
                _OPERATION: "execute_tool",
                "gen_ai.tool.name": tool.name,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": ctx.tool_call_id,
                "gen_ai.agent.name": agent.name,
            }
            with Span(f"execute_tool {tool.name}", attributes, agent) as span:
                span.content("gen_ai.tool.call.arguments", lambda: arguments)
                result = await tool.on_invoke_tool(ctx, arguments)
                outcome = run.tool_errors.outcomes.get(ctx.tool_call_id)
                if outcome and outcome.error:
                    span.fail(outcome.error_type or "tool_error", outcome.error)
                span.content("gen_ai.tool.call.result", lambda: as_text(result))
                return result

        return invoke


async def _unless_interrupted[T](span: Span, work: Awaitable[T]) -> T:
    try:
        return await work
    except (Paused, Stopped) as interruption:
        span.status = "waiting" if isinstance(interruption, Paused) else "cancelled"
        raise


def _provider_of(endpoint: Endpoint) -> str:
    provider, slash, _ = str(getattr(endpoint.model, "model", "")).partition("/")
    return provider if slash else type(endpoint.model).__name__


def _messages(items: Iterable[object]) -> list[Item]:
    """Return the text, calls and results. Attachments and reasoning are left out."""
    messages: list[Item] = []
    for item in cast(Iterable[Item], items):
        if "role" in item:
            messages.append({"role": item["role"], "parts": [*map(_text, texts_of(item))]})
        elif id := call_id_of(item):
            call = {"id": id, "name": item.get("name"), "arguments": item.get("arguments")}
            messages.append({"role": "assistant", "parts": [{"type": "tool_call", **call}]})
        elif id := answered_id_of(item):
            result = {"type": "tool_call_response", "id": id, "response": item.get("output")}
            messages.append({"role": "tool", "parts": [result]})
    return messages


def _text(text: str) -> Item:
    return {"type": "text", "content": text}
