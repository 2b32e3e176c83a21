"""Let an approval policy judge the arguments that the tool will really get."""

from collections.abc import Awaitable, Callable
from typing import Any

from agents import RunContextWrapper
from pydantic import BaseModel, ValidationError

from agency_swarm.blocking import settled

Policy = Callable[[RunContextWrapper[Any], dict[str, Any], str], Awaitable[bool]]


def on_validated_arguments(policy: Callable[..., Any], parameters: type[BaseModel]) -> Policy:
    """Without this, `"500"` or an omitted default would slip past a check for `amount > 100`."""

    async def decide(ctx: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        try:
            validated = parameters.model_validate(arguments).model_dump(mode="json", by_alias=True)
        except ValidationError:
            return True
        return bool(await settled(policy(ctx, validated, call_id)))

    return decide
