"""Have a model design the team: `AutoAgentBuilder`, and `AutoSwarmBuilder` with its structure."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, Unpack

from agents import ModelBehaviorError
from pydantic import BaseModel, Field

from agency_swarm.agent import Agent
from agency_swarm.keywords import at_least, one_of
from agency_swarm.models.settings import DEFAULT_MODEL, model_name
from agency_swarm.run.runnable import TaskArguments
from agency_swarm.run.turn import Message

from .router import KINDS, SwarmRouter
from .stage import Stage
from .structure import Common, ModelChoice, Structure
from .transcript import Answers

Spec = dict[str, str]

_DESIGNER = (
    "You design the smallest team of AI agents that can do a task well. Give each a distinct "
    "name, a one-line description, and a system prompt that says how to do its part."
)
_RETURNS = ("return-agents", "return-agents-objects", "return-swarm-router-config")


class AgentSpec(BaseModel):
    name: str = ""
    description: str = ""
    system_prompt: str = ""
    model_name: str = ""

    @property
    def is_complete(self) -> bool:
        return all(text.strip() for text in self.model_dump().values())


class Roster(BaseModel):
    agents: list[AgentSpec]


class Design(Roster):
    name: str
    description: str
    swarm_type: str = Field(json_schema_extra={"enum": [*KINDS]})
    rearrange_flow: str | None = Field(
        default=None, description="For AgentRearrange alone, as in 'a -> b, c -> d'."
    )


class _Builder(Structure):
    fewest_members = 0
    validates_prompts = False

    def __init__(
        self,
        *,
        model_name: ModelChoice = None,
        available_models: Sequence[str] | None = None,
        agent_kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(**options)
        self._run_once()
        self.agent_kwargs: dict[str, Any] = dict(agent_kwargs or {})
        self._model = self.agent_kwargs.get("model", model_name)
        self._designer = self.helper("Designer", _DESIGNER, model_name)
        self._available = list(available_models or ())

    def _brief(self, stage: Stage, wishes: str) -> str:
        models = ", ".join(self._available) or _name_of(self._model)
        return f"Task:\n{stage.task}\n\n{wishes} Choose each model_name from: {models}."

    def _specs_of(self, roster: Roster) -> list[Spec]:
        """Return the complete entries. One on a model that is not available gets the first."""
        specs = [spec.model_dump() for spec in roster.agents if spec.is_complete]
        for spec in specs:
            if self._available and spec["model_name"] not in self._available:
                spec["model_name"] = self._available[0]
        return specs

    def _agents_from(self, specs: Sequence[Spec]) -> list[Agent]:
        return [self._agent_from(spec) for spec in specs]

    def _agent_from(self, spec: Spec) -> Agent:
        is_own = spec["model_name"] == _name_of(self._model)
        options: dict[str, Any] = {**self.agent_kwargs, "name": spec["name"]}
        options["description"] = spec["description"]
        options["model"] = self._model if is_own else spec["model_name"]
        agent = Agent(**options)
        # Not through the constructor, which would read a file if the model wrote a path.
        agent.instructions = spec["system_prompt"]
        return agent


class AutoAgentBuilder(_Builder):
    """`run` returns the agents, or with `return_dict` their specifications."""

    def __init__(
        self,
        *,
        max_agents: int = 5,
        num_agents: int | None = None,
        return_dict: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.max_agents = at_least(1, "max_agents", max_agents)
        self.num_agents = at_least(1, "num_agents", num_agents, or_none=True)
        self.return_dict = return_dict

    async def conduct(self, stage: Stage) -> list[Spec]:
        size = f"exactly {self.num_agents}" if self.num_agents else f"at most {self.max_agents}"
        roster = await stage.decide(self._designer, Roster, self._brief(stage, f"Use {size}."))
        specs: dict[str, Spec] = {}
        for spec in self._specs_of(roster):
            specs.setdefault(spec["name"], spec)
        if len(specs) < (self.num_agents or 1):
            raise ModelBehaviorError(
                f"The model described {len(specs)} usable agents, and was asked for {size}. "
                "Describe the task more fully, or give the builder a stronger model_name."
            )
        return list(specs.values())[: self.num_agents or self.max_agents]

    def _returned(self, output: Any) -> Any:
        return output if self.return_dict or self.output_format else self._agents_from(output)


class AutoSwarmBuilder(_Builder):
    """`swarm_type` says what `run` returns. With `execute`, the designed team does the task."""

    def __init__(
        self,
        *,
        swarm_type: Literal[
            "return-agents", "return-agents-objects", "return-swarm-router-config"
        ] = "return-agents",
        execute: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.swarm_type = one_of(_RETURNS, "swarm_type", swarm_type)
        self.execute = execute

    async def arun(
        self, task: Message, execute: bool = False, **arguments: Unpack[TaskArguments]
    ) -> Any:
        return await Structure.arun(self._executing(execute), task, **arguments)

    def run(self, task: Message, execute: bool = False, **arguments: Unpack[TaskArguments]) -> Any:
        return Structure.run(self._executing(execute), task, **arguments)

    async def conduct(self, stage: Stage) -> Any:
        prompt = self._brief(stage, "Also choose the structure that they work in.")
        design = await stage.decide(self._designer, Design, prompt, check=self._router_for)
        config = design.model_dump() | {"agents": self._specs_of(design)}
        if not self.execute:
            return config if self.swarm_type == "return-swarm-router-config" else config["agents"]
        del config["rearrange_flow"]
        stage.report["design"] = config
        return await self._router_for(design).conduct(stage)

    def result(self, stage: Stage, answer: str | Answers | Any) -> Any:
        if self.execute and not self.output_format:
            return {**stage.report["design"], "task": stage.task, "output": stage.transcript}
        return super().result(stage, answer)

    def _returned(self, output: Any) -> Any:
        as_objects = self.swarm_type == "return-agents-objects"
        built = as_objects and not (self.execute or self.output_format)
        return self._agents_from(output) if built else output

    def _executing(self, execute: bool) -> Self:
        builder = copy.copy(self)
        builder.execute = execute or self.execute
        return builder

    def _router_for(self, design: Design) -> SwarmRouter:
        """Raises ValueError for a design that cannot be built, which the model then repairs."""
        if not design.agents or not all(spec.is_complete for spec in design.agents):
            raise ValueError("there must be agents, each with all four of its fields filled")
        helpers = dict.fromkeys(_HELPER_MODELS.get(design.swarm_type, ()), self._model)
        return SwarmRouter(
            self._agents_from(self._specs_of(design)),
            swarm_type=design.swarm_type,
            rearrange_flow=design.rearrange_flow,
            swarm_options={design.swarm_type: helpers},
        )


_HELPER_MODELS = {
    "MajorityVoting": ("consensus_agent_model_name",),
    "HeavySwarm": ("question_agent_model_name", "worker_model_name"),
    "HierarchicalSwarm": ("director_model_name",),
    "PlannerWorkerSwarm": ("planner_model_name", "judge_model_name"),
}


def _name_of(model: ModelChoice) -> str:
    return (model and model_name(model)) or DEFAULT_MODEL
