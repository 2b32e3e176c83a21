"""`max_loops="auto"`: the agent makes a plan, and works through it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from agents import FunctionTool, Tool
from agents.strict_schema import ensure_strict_json_schema
from agents.tool_context import ToolContext

from agency_swarm.abilities.base import Ability, Scene, check_free, scene_of
from agency_swarm.abilities.redaction import redacted
from agency_swarm.keywords import at_least, one_of

from .course import ORDERS, Course, Guards
from .files import TOOLS

_LONGEST_ERROR = 2000
_INSTRUCTIONS = (
    "Work on your own. First call create_plan. Then do the step that you are given, with your "
    "tools, and call subtask_done when it has ended. If you learn that the plan is wrong, call "
    "create_plan again."
)


@dataclass(frozen=True)
class Autonomy(Guards, Ability):
    think_tool: bool = False
    selected_tools: Sequence[str] = tuple(name for name in TOOLS if name != "run_bash")

    in_asides: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for guard in dataclasses.fields(Guards):
            at_least(1, guard.name, getattr(self, guard.name))
        if isinstance(self.selected_tools, str):
            raise TypeError(f"selected_tools is a list of names, out of: {', '.join(TOOLS)}.")
        for name in self.selected_tools:
            one_of(TOOLS, "Each of selected_tools", name)

    @classmethod
    def of(cls, max_loops: object, options: Mapping[str, Any]) -> Autonomy:
        if isinstance(max_loops, cls):
            return dataclasses.replace(max_loops, **options)
        if max_loops != "auto":
            raise ValueError(
                f"{', '.join(options) or f'max_loops={max_loops!r}'} needs max_loops='auto'. To "
                "have an agent answer several times, use SequentialWorkflow([agent], max_loops=n)."
            )
        return cls(**options)

    def instructions(self, scene: Scene) -> str:
        return _INSTRUCTIONS

    def tools(self, scene: Scene, tools: list[Tool]) -> list[Tool]:
        own = [_order(name) for name in ORDERS if self.think_tool or name != "think"]
        own += [TOOLS[name] for name in dict.fromkeys(self.selected_tools)]
        check_free(scene, tools, own)
        if (course := _course_of(scene, self)).may_act:
            return [*own, *tools]
        return [_order("create_plan")] if course.may_replan else []

    def steer(self, scene: Scene) -> str | None:
        course = _course_of(scene, self)
        if course.plan.changed:
            course.plan.changed = False
            scene.publish("plan", course.plan.snapshot())
        return course.advice()

    def explain(self, scene: Scene, error: BaseException) -> str:
        return redacted(f"{type(error).__name__}: {error}", scene.agent)[:_LONGEST_ERROR]

    def is_satisfied(self, scene: Scene) -> bool:
        return _course_of(scene, self).is_summed_up


def _course_of(scene: Scene, guards: Guards) -> Course:
    """`guards` count only the first time, which is when the scene's tools are listed."""
    course = scene.kept(Course, lambda: Course(scene.agent.name, guards))
    course.read(scene.steps)
    return course


@cache
def _order(name: str) -> Tool:
    """The course has carried the order out when it read the reply, and the tool only says so."""

    async def invoke(ctx: ToolContext[Any], _: str) -> str:
        return _course_of(scene_of(ctx), Guards()).results[ctx.tool_call_id]

    model = ORDERS[name]
    schema = ensure_strict_json_schema(model.model_json_schema())
    tool = FunctionTool(name, schema.pop("description"), schema, invoke)
    vars(tool)["idempotent"] = True
    return tool
