"""What tools, hooks and guardrails are told about the run they are in."""

# The fields below name types of higher layers, and `inspect.signature` must not evaluate them.
from __future__ import annotations

import dataclasses
import json
import logging
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel

if TYPE_CHECKING:
    from .agency import Agency
    from .store import ThreadManager
    from .team import AgentRuntimeState

logger = logging.getLogger(__name__)

MAX_CONTEXT_DEPTH = 100

served: ContextVar[bool] = ContextVar("served", default=False)
"""Whether this task works for a server's client, who could be anyone unless a user is named."""
compartment: ContextVar[str | None] = ContextVar("compartment", default=None)
"""Set where a user's name may stand for several people. Memory and files stay within it."""


@dataclass
class MasterContext:
    """The `ctx.context` of a run. Every agent in the run shares one `user_context`."""

    thread_manager: ThreadManager
    agents: Mapping[str, Any]
    user_context: dict[str, Any] = field(default_factory=dict[str, Any])
    agent_runtime_state: Mapping[str, AgentRuntimeState] = field(default_factory=dict[str, Any])
    current_agent_name: str | None = None
    shared_instructions: str | None = None
    user: str | None = None
    """Whose thread this is, as given to `Agency.thread`."""
    oauth_token_path: Path | None = None

    def get(self, key: str, default: Any = None) -> Any:
        return self.user_context.get(key, default)

    def set(self, key: str, value: Any) -> None:
        """Keep `value` for the rest of this run and for later turns on the same thread."""
        if self.thread_manager.is_authority and _exceeds_max_depth(value):
            raise ValueError(
                f"The context value {key!r} is nested more than {MAX_CONTEXT_DEPTH} levels deep, "
                "which the store cannot hold. Flatten it, or store it elsewhere and set its id."
            )
        self.user_context[key] = value


@dataclass
class AgencyContext:
    """Lets `Agent.get_response` run inside an agency, or on a history of your own."""

    agency_instance: Agency | None
    thread_manager: ThreadManager
    runtime_state: AgentRuntimeState | None = None
    shared_instructions: str | None = None


def user_named_in(context: object) -> str | None:
    """Return a context's `user_id`, by which a program that keeps no threads names the user."""
    has_keys = isinstance(context, MasterContext | Mapping)
    named = cast(Any, context).get("user_id") if has_keys else getattr(context, "user_id", None)
    return None if named in (None, "") else str(named)


def unshared(value: Any) -> Any:
    """Copy the plain containers, so that chats cannot see each other's edits. Keep the rest."""
    if type(value) is dict:
        return {key: unshared(entry) for key, entry in cast(dict[Any, Any], value).items()}
    if type(value) in (list, set):
        return type(value)(map(unshared, value))
    return value


def _exceeds_max_depth(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_CONTEXT_DEPTH + 1):
        # By identity, so that shared and circular references do not multiply.
        containers: dict[int, Any] = {id(v): v for v in level if type(v) in (dict, list, tuple)}
        if not containers:
            return False
        level = [
            child
            for container in containers.values()
            for child in (container.values() if hasattr(container, "values") else container)
        ]
    return True


def json_context(context: object, *, strict: bool = False, quiet: bool = False) -> object:
    """Return as much of the context as JSON can hold."""

    def keeps(name: str, value: object) -> bool:
        try:
            text = json.dumps(value)
            may_be_deep = text.count("[") + text.count("{") > MAX_CONTEXT_DEPTH
            if may_be_deep and _exceeds_max_depth(value):
                raise ValueError(f"it is nested more than {MAX_CONTEXT_DEPTH} levels deep")
        except (TypeError, ValueError, RecursionError) as error:
            problem = f"{name} is not JSON ({error})"
            if strict:
                raise ValueError(
                    f"{problem}. Convert it, or for a run state pass a context_serializer."
                ) from error
            if not quiet:
                logger.warning(
                    "%s and is left out of the run state; pass it again to resume.", problem
                )
            return False
        return True

    if isinstance(context, BaseModel):
        context = context.model_dump(mode="json")
    elif dataclasses.is_dataclass(context):
        context = {f.name: getattr(context, f.name) for f in dataclasses.fields(context)}
    if isinstance(context, Mapping):
        entries = cast(Mapping[str, object], context).items()
        return {key: value for key, value in entries if keeps(f"The context's {key!r}", value)}
    return context if keeps("The context", context) else None
