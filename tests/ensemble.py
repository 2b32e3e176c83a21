"""One of each structure, and a model that can play any part in them."""

import itertools
import json

import agency_swarm as swarm
from agency_swarm import Agent

_numbers = itertools.count()


def team(names="ABC", **options):
    return [Agent(name=name, instructions=f"You are {name}.", **options) for name in names]


def graph_of(agents, **options):
    first, *middle, last = agents
    edges = [(first, middle), (middle, last)] if middle else [(first, last)]
    return swarm.GraphWorkflow.from_spec(agents, edges, **options)


def flow_of(agents):
    return f"{agents[0].name} -> {', '.join(agent.name for agent in agents[1:])}"


WITH_MEMBERS = {
    "sequence": swarm.SequentialWorkflow,
    "rearrange": lambda agents, **o: swarm.AgentRearrange(agents, flow=flow_of(agents), **o),
    "concurrent": swarm.ConcurrentWorkflow,
    "graph": graph_of,
    "mixture": lambda agents, **o: swarm.MixtureOfAgents(agents, layers=2, **o),
    "voting": swarm.MajorityVoting,
    "chat": lambda agents, **o: swarm.GroupChat(agents, max_loops=4, **o),
    "auction": lambda agents, **o: swarm.AuctionSwarm(agents, top_k=2, **o),
    "hierarchy": lambda agents, **o: swarm.HierarchicalSwarm(agents, agent_as_judge=True, **o),
    "planner": swarm.PlannerWorkerSwarm,
    "router": lambda agents, **o: swarm.SwarmRouter(agents, swarm_type="MajorityVoting", **o),
    "nested": lambda agents, **o: swarm.SequentialWorkflow(
        [graph_of(agents[:2]), *agents[2:]], **o
    ),
}
EVERY = WITH_MEMBERS | {
    "heavy": lambda _, **o: swarm.HeavySwarm(**o),
    "thoughts": lambda _, **o: swarm.TreeOfThoughts(max_depth=2, num_thoughts=2, **o),
    "agent builder": lambda _, **o: swarm.AutoAgentBuilder(return_dict=True, **o),
    "swarm builder": lambda _, **o: swarm.AutoSwarmBuilder(execute=True, **o),
}


def text_of(request):
    return json.dumps([request.instructions, request.items], ensure_ascii=False)


def turns(request):
    return [(item["role"], item["content"]) for item in request.items if "role" in item]


def fields_wanted(request):
    _, asked, schema = (request.instructions or "").partition("JSON Schema:\n")
    return list(json.loads(schema)["properties"]) if asked else []


def task(title, *needs, priority=1):
    about = {"title": title, "description": f"do {title}", "priority": priority}
    return about | {"depends_on_titles": list(needs)}


def orders(*names):
    return json.dumps({"orders": [{"agent_name": n, "task": f"order for {n}"} for n in names]})


def spec(name, **changes):
    made = {
        "description": "Helps.",
        "system_prompt": f"You are {name}.",
        "model_name": "gpt-6-luna",
    }
    return {"name": name} | made | changes


def play(request):
    """Each answer is unique, so that a test can see where it goes."""
    answer = f"<answer {next(_numbers)}>"
    match fields := fields_wanted(request):
        case []:
            return answer
        case ["orders"]:
            return orders("A", "B", "C")
        case ["score"]:
            reply = {"score": 0.9}
        case ["score", "message"]:
            reply = {"score": 0.9, "message": answer}
        case ["confidence", _]:
            reply = {"confidence": 0.5, "estimated_cost": 1}
        case ["overall_quality", *_]:
            reply = {"overall_quality": 7, "scores": [], "summary": "Fair."}
        case ["plan", "tasks"]:
            reply = {"plan": "Go.", "tasks": [task("x"), task("y"), task("z", "x", "y")]}
        case ["is_complete", *_]:
            reply = {"is_complete": True}
        case ["thoughts"]:
            reply = {"thoughts": [{"content": answer}, {"content": "Or else."}]}
        case ["agents", *_]:
            about = {"name": "Team", "description": "Works.", "swarm_type": "SequentialWorkflow"}
            reply = {"agents": [spec("P"), spec("Q")], **about}
        case _:
            reply = dict.fromkeys(fields, f"Question on {request.message[:40]}")
    return json.dumps(reply)
