"""`SwarmRouter`: a structure chosen by name, and others to try if it fails."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from agents import AgentsException

from agency_swarm.keywords import one_of, reject_unknown
from agency_swarm.run.invocation import reason_for

from .concurrent import ConcurrentWorkflow
from .failures import Failure
from .group_chat import GroupChat
from .heavy import HeavySwarm
from .hierarchy import HierarchicalSwarm
from .mixture import MixtureOfAgents
from .planner import PlannerWorkerSwarm
from .rearrange import AgentRearrange, SequentialWorkflow, parse_flow
from .stage import Stage
from .structure import Common, Members, Structure, options_of_kind
from .voting import MajorityVoting

KINDS: dict[str, type[Structure]] = {
    kind.__name__: kind
    for kind in (
        *(SequentialWorkflow, ConcurrentWorkflow, AgentRearrange, MixtureOfAgents, MajorityVoting),
        *(HeavySwarm, GroupChat, HierarchicalSwarm, PlannerWorkerSwarm),
    )
}


class SwarmRouterRunError(AgentsException):
    """Every structure failed. `attempts` says how, and `__cause__` is the last one's error."""

    def __init__(self, attempts: list[dict[str, str]]) -> None:
        super().__init__(attempts)
        self.attempts = attempts

    def __str__(self) -> str:
        told = (f"{each['swarm_type']}: {each['error']}" for each in self.attempts)
        return f"Every structure failed. {' '.join(told)}"


class SwarmRouter(Structure):
    """`swarm_options` maps a type's name to further options for it, such as its helpers' models."""

    default_output = "dict"
    fewest_members = 0
    reports = True
    validates_prompts = False

    def __init__(
        self,
        agents: Members = (),
        *,
        swarm_type: str = "SequentialWorkflow",
        fallback_swarms: Sequence[str] | None = None,
        rearrange_flow: str | None = None,
        swarm_options: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        if isinstance(fallback_swarms, str):
            raise TypeError(f"fallback_swarms is a list of names, as in [{fallback_swarms!r}].")
        self.swarm_type = one_of(KINDS, "swarm_type", swarm_type)
        self.fallback_swarms = [one_of(KINDS, "A fallback", n) for n in fallback_swarms or ()]
        self.rearrange_flow = rearrange_flow
        self._options = {
            one_of(KINDS, "A key of swarm_options", k): v for k, v in (swarm_options or {}).items()
        }
        self._given_workers = options.get("max_workers")
        self._built: dict[str, Structure] = {}
        if "AgentRearrange" in (swarm_type, *self.fallback_swarms):
            if not rearrange_flow:
                raise ValueError("AgentRearrange needs a flow, as in rearrange_flow='a -> b, c'.")
            parse_flow(rearrange_flow, self.agents)
        if not self.agents and swarm_type != "HeavySwarm":
            raise ValueError(f"{swarm_type} needs members. Give them as agents=[...].")
        for name, given in self._options.items():
            known = [*options_of_kind(KINDS[name]), "max_loops", "max_workers"]
            reject_unknown(f"In swarm_options, {name}", given, known)
        if not self.fallback_swarms:
            self._structure(swarm_type)

    def outline(self) -> list[Any]:
        return [self.swarm_type, *self.fallback_swarms, self.rearrange_flow, *super().outline()]

    @property
    def active_swarm_type(self) -> str | None:
        return self.last_report.get("active_swarm_type")

    @property
    def fallback_attempts(self) -> list[dict[str, str]]:
        return self.last_report.get("fallback_attempts", [])

    async def conduct(self, stage: Stage) -> Any:
        attempts = stage.report["fallback_attempts"] = list[dict[str, str]]()
        cause = None
        for name in (self.swarm_type, *self.fallback_swarms):
            stage.report["active_swarm_type"] = name
            if not isinstance(answer := await stage.attempt(self._enact(stage, name)), Failure):
                return answer
            attempts.append({"swarm_type": name, "error": reason_for(answer.error)})
            cause = answer.error
            if not self.fallback_swarms:
                raise cause
        raise SwarmRouterRunError(attempts) from cause

    async def _enact(self, stage: Stage, name: str) -> Any:
        structure = self._structure(name)
        stage.start_over()
        stage.max_workers = structure.max_workers
        return await structure.conduct(stage)

    def _structure(self, name: str) -> Structure:
        if name not in self._built:
            self._built[name] = KINDS[name](**self._options_for(name))
        return self._built[name]

    def _options_for(self, name: str) -> dict[str, Any]:
        agents, loops = self.agents, self.max_loops
        options: dict[str, Any] = {"agents": agents, "max_loops": loops}
        match name:
            case "AgentRearrange":
                options["flow"] = self.rearrange_flow
            case "MixtureOfAgents" if len(agents) < 2:
                raise ValueError("A routed mixture needs two agents, since the last aggregates.")
            case "MixtureOfAgents":
                options = {"agents": agents[:-1], "aggregator_agent": agents[-1], "layers": loops}
            case "GroupChat":
                options["max_loops"] = loops + 1
            case "HeavySwarm":
                del options["agents"]
            case _:
                pass
        return {**options, "max_workers": self._given_workers, **self._options.get(name, {})}
