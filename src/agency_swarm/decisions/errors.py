from agency_swarm.exceptions import AgentLLMError


class DecisionModelError(AgentLLMError):
    """A request failed, or its answers do not fit the questions. `status` is None if none came."""

    def __init__(
        self, text: str, status: int | None = None, body: str = "", request_id: str | None = None
    ) -> None:
        super().__init__(text)
        self.status = status
        self.body = body
        self.request_id = request_id
