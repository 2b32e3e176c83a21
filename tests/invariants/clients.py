"""The same operations through the library and through HTTP. Each run's id is returned if known."""

from agents import InputGuardrailTripwireTriggered

from agency_swarm import (
    AgentLLMError,
    DefinitionChangedError,
    LimitExceeded,
    Limits,
    RunError,
)

OPERATOR = "operator"
RUN_FAILURES = (AgentLLMError, InputGuardrailTripwireTriggered, LimitExceeded, RunError)


class LibraryClient:
    def __init__(self, system):
        self._system = system

    async def send(self, message):
        chat, limit = self._system.get_chat(message.thread), message.model_call_limit
        options = {
            "recipient_agent": message.recipient,
            "idempotency_key": message.idempotency_key,
            "limits": None if limit is None else Limits(model_calls=limit),
        }
        try:
            if message.entry_point == "submit":
                return (await chat.submit(message.text, **options)).run_id
            if message.entry_point == "get_response":
                return (await chat.get_response(message.text, **options)).run_id
            stream = chat.get_response_stream(message.text, **options)
            async for _ in stream:
                pass
            return (await stream.wait_final_result()).run_id
        except RUN_FAILURES as error:
            return error.run_id

    async def decide(self, message, approve, reject):
        """Return False if the deployed code cannot continue the run."""
        agency = self._system.get_agency(message.thread)
        try:
            await agency.resume(message.run_id, approve, reject, OPERATOR)
        except DefinitionChangedError:
            return False
        except RUN_FAILURES:
            pass
        return True

    async def cancel(self, message):
        await self._system.get_agency(message.thread).handle(message.run_id).cancel()

    async def delete(self, thread):
        await self._system.get_chat(thread).delete()


class HttpClient:
    def __init__(self, system):
        self._system = system

    async def send(self, message):
        is_streamed, key = message.entry_point == "http_stream", message.idempotency_key
        await self._create_thread(message.thread)
        response = await self._request(
            "POST",
            message.thread,
            "/messages",
            {"Idempotency-Key": key} if key else {},
            json={
                "message": message.text,
                "recipient_agent": message.recipient,
                "stream": is_streamed,
            },
        )
        assert response.status_code == 200, response.text
        return response.headers["x-run-id"] if is_streamed else response.json()["run_id"]

    async def decide(self, message, approve, reject):
        response = await self._system.http.post(
            f"/{message.thread.agency}/approvals/{message.run_id}",
            headers={"x-operator": OPERATOR},
            json={"approve": approve, "reject": reject},
        )
        assert response.status_code in (200, 409), response.text
        return response.status_code == 200

    async def cancel(self, message):
        response = await self._request("POST", message.thread, f"/runs/{message.run_id}/cancel")
        assert response.status_code == 200, response.text

    async def delete(self, thread):
        await self._create_thread(thread)
        response = await self._request("DELETE", thread)
        assert response.status_code == 204, response.text

    async def read(self, thread, path=""):
        return await self._request("GET", thread, path)

    async def _create_thread(self, thread):
        """The route that creates a thread chooses its id, and these ids must collide."""
        await self._system.get_chat(thread).set_title("Title")

    async def _request(self, method, thread, path="", headers=None, **options):
        url = f"/{thread.agency}/threads/{thread.thread_id}{path}"
        headers = {"x-user": thread.user, **(headers or {})}
        return await self._system.http.request(method, url, headers=headers, **options)
