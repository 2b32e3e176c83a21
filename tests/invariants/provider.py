"""The fake model provider. It follows each message's plan, and records what it is sent."""

import json

import httpx2

from agency_swarm.testing import Reply, Script, call, delegate, http_error, incomplete, transfer

from .plans import MARKER, AgentCall, Task, ToolCall, find_message_numbers


class FakeProvider(Script):
    """One process's connection to the provider. A request's `agent` is the agent's role."""

    def __init__(self, process):
        super().__init__({"*": self._build_reply})
        self._process = process
        self._history = process.history

    def provider_for(self, agent):
        is_billing = agent == self._process.deployment.billing_name
        return super().provider_for("billing" if is_billing else agent.lower())

    def list_errors(self):
        """Return why requests were invalid for a real provider, or matched no plan."""
        return [*self.refusals, *self._mistakes]

    async def respond(self, request):
        if self._process.has_crashed:
            return httpx2.Response(400)
        answer = self.answer(request.url.raw_path.decode(), request.content, request.headers)
        breakpoint = self._process.breakpoint

        async def stream_body():
            for chunk in answer.chunks[:-1]:
                yield chunk
            if answer.status == 200:
                await breakpoint.block_task("model")
            yield answer.chunks[-1]

        return httpx2.Response(answer.status, headers=answer.headers, content=stream_body())

    def _build_reply(self, request):
        message, marker = self._find_task_marker(request)
        self._record_leaks(message, request)
        task = message.plan.tasks.get((marker, request.agent), Task())
        outputs = (item for item in request.items if item.get("type") == "function_call_output")
        answered_ids = {item["call_id"] for item in outputs}
        for calls in task.rounds:
            if not any(each.marker in answered_ids for each in calls):
                message.billed_request_count += 1
                return Reply([self._render_call(each) | {"call_id": each.marker} for each in calls])
        message.request_counts[marker, request.agent] += 1
        if task.ending == "error":
            return http_error(400)
        if task.ending == "retry" and message.request_counts[marker, request.agent] == 1:
            return http_error(500)
        message.billed_request_count += 1
        if task.ending == "truncated":
            return incomplete(f"Truncated {marker}")
        answer = f"Answer {marker} of {request.agent}."
        message.answers.add(answer)
        return Reply(answer)

    def _find_task_marker(self, request):
        """Return the active message that `request` is for, and the marker that its agent got."""
        active = {message.number: message for message in self._history.active_messages}
        for item in reversed(request.items):
            text = json.dumps(item) if item.get("role") == "user" else ""
            for match in reversed(list(MARKER.finditer(text))):
                if message := active.get(int(match[1])):
                    return message, match[0]
        raise AssertionError(f"{request.agent} was sent no active message: {request.items}")

    def _record_leaks(self, message, request):
        history = self._history
        visible = history.get_visible_numbers(message.thread)
        for number in find_message_numbers(json.dumps(request.body)):
            if number not in visible or history.messages[number].is_refused:
                message.leaked_numbers.add(number)

    def _render_call(self, planned):
        match planned:
            case ToolCall():
                return call(planned.tool, marker=planned.marker, amount=planned.amount)
            case AgentCall(role="auditor"):
                return call("audit", input=f"Request {planned.marker}")
            case AgentCall():
                name = self._process.deployment.get_agent_name(planned.role)
                return delegate(name, f"Request {planned.marker}")
            case _:
                return transfer("Specialist")
