"""`DecisionModel`: typed questions about a state, all answered in one request."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from agents import Usage

from agency_swarm.blocking import run_sync
from agency_swarm.history.items import encode
from agency_swarm.keywords import at_least, checked_seconds
from agency_swarm.run.side_calls import side_call
from agency_swarm.usage import Meter, UsageTotals, charge_for

from .errors import DecisionModelError
from .questions import Json, Questions, check_answers, checked_questions
from .sending import post
from .vendors import short_name, vendor_of


class DecisionModel:
    """A name that starts with `clef` is Cloudflare's, and any other TypeSafe's.

    For another provider, override `build_headers`, `build_payload` and `parse_response`.
    """

    def __init__(
        self,
        model_name: str = "jev-latest",
        api_key: str | None = None,
        api_key_env: str | None = None,
        base_url: str | None = None,
        endpoint: str | None = None,
        timeout: float = 30,
        max_retries: int = 3,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self.model_name = short_name(model_name)
        self._vendor = vendor = vendor_of(self.model_name)
        self.api_key = (api_key or "").strip() or vendor.key(api_key_env)
        self.base_url = (base_url or vendor.base_url()).rstrip("/")
        if not self.base_url.startswith(("https://", "http://")):
            raise ValueError(f"base_url must start with https:// or http://: {self.base_url!r}")
        self.endpoint = "/" + (endpoint or vendor.endpoint(self.model_name)).lstrip("/")
        self.timeout = checked_seconds("timeout", timeout)
        self.max_retries = at_least(0, "max_retries", max_retries)
        self.headers = dict(headers or {})
        self.extra_body = dict(extra_body or {})
        self._meter = Meter()

    @property
    def usage(self) -> UsageTotals:
        """What all of this object's requests have used."""
        return self._meter.totals()

    async def arun(self, state: Any, questions: Questions) -> Json:
        """Return `{model, answers, usage}`. Inside a run, it counts in its usage and limits."""
        if state is None:
            raise ValueError("The state is None. Pass the text, dict or list to ask about.")
        asked = checked_questions(questions)
        self._vendor.check(asked)
        priced_as = f"{self._vendor.name}/{self.model_name}"
        charge_run = side_call(priced_as)
        response = self.parse_response(await self.send(self.build_payload(state, asked)))
        used: Json = response.get("usage") or {}
        usage = Usage(
            requests=1,
            input_tokens=used.get("input_tokens") or 0,
            output_tokens=used.get("output_tokens") or 0,
        )
        self._meter.add(charge_for(priced_as, usage))
        charge_run(usage)
        check_answers(asked, response.get("answers"))
        return response

    async def achoice(self, state: Any, instructions: Any, criteria: Mapping[str, Any]) -> Json:
        """Return the likeliest option as `choice`, with `confidence` and `probabilities`."""
        return await self._answer("choice", state, instructions, criteria)

    async def ascore(self, state: Any, instructions: Any, criteria: Sequence[Any]) -> Json:
        """Return the expected level, counted from 0, as `score`."""
        return await self._answer("score", state, instructions, criteria)

    async def anoul(
        self, state: Any, instructions: Any, criteria: Mapping[str, Any] | None = None
    ) -> float:
        """Return the probability of yes."""
        return float((await self._answer("noul", state, instructions, criteria))["noul"])

    def run(self, state: Any, questions: Questions) -> Json:
        return run_sync(self.arun(state, questions))

    def choice(self, state: Any, instructions: Any, criteria: Mapping[str, Any]) -> Json:
        return run_sync(self.achoice(state, instructions, criteria))

    def score(self, state: Any, instructions: Any, criteria: Sequence[Any]) -> Json:
        return run_sync(self.ascore(state, instructions, criteria))

    def noul(
        self, state: Any, instructions: Any, criteria: Mapping[str, Any] | None = None
    ) -> float:
        return run_sync(self.anoul(state, instructions, criteria))

    async def _answer(self, kind: str, state: Any, instructions: Any, criteria: object) -> Json:
        question = {"type": kind, "instructions": instructions, "criteria": criteria}
        return (await self.arun(state, {kind: question}))["answers"][kind]

    def build_headers(self) -> dict[str, str]:
        own = {"authorization": f"Bearer {self.api_key}", "content-type": "application/json"}
        return own | {name.lower(): value for name, value in self.headers.items()}

    def build_payload(self, state: Any, questions: dict[str, Json]) -> Json:
        return {"state": state, "model": self.model_name, "questions": questions} | self.extra_body

    async def send(self, payload: Json) -> Any:
        url, headers = self.base_url + self.endpoint, self.build_headers()
        return await post(
            url, headers, encode(payload), self.timeout, self.max_retries, self.api_key
        )

    def parse_response(self, data: Any) -> Json:
        """Return the response, out of Cloudflare's envelope if it came in one."""
        match data:
            case {"success": False}:
                pass
            case {"result": dict()}:
                return cast(Json, data["result"])
            case dict():
                return cast(Json, data)
            case _:
                pass
        body = encode(cast(object, data)).decode().replace(self.api_key, "[redacted]")
        raise DecisionModelError(f"The decision model gave no answers: {body[:1000]}", 200, body)
