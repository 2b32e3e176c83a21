"""Structures: teams whose way of working together is fixed in code."""

from .adapters import as_agent
from .auction import AuctionSwarm
from .builders import AutoAgentBuilder, AutoSwarmBuilder
from .concurrent import ConcurrentWorkflow
from .failures import Failure
from .graph import GraphWorkflow
from .group_chat import GroupChat
from .heavy import HeavySwarm
from .hierarchy import HierarchicalSwarm
from .mixture import MixtureOfAgents
from .planner import PlannerWorkerSwarm
from .rearrange import AgentRearrange, SequentialWorkflow
from .router import SwarmRouter, SwarmRouterRunError
from .stage import Stage
from .structure import Structure
from .thoughts import TreeOfThoughts
from .transcript import Answers
from .voting import MajorityVoting

__all__ = [
    "AgentRearrange",
    "Answers",
    "AuctionSwarm",
    "AutoAgentBuilder",
    "AutoSwarmBuilder",
    "ConcurrentWorkflow",
    "Failure",
    "GraphWorkflow",
    "GroupChat",
    "HeavySwarm",
    "HierarchicalSwarm",
    "MajorityVoting",
    "MixtureOfAgents",
    "PlannerWorkerSwarm",
    "SequentialWorkflow",
    "Stage",
    "Structure",
    "SwarmRouter",
    "SwarmRouterRunError",
    "TreeOfThoughts",
    "as_agent",
]
