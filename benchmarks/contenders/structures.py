"""Runs in the environment of this package or of Swarms, and times the jobs that it is sent."""

import gc
import json
import os
import random
import sys
import time

MODEL = "gpt-4.1"
IS_SWARMS = sys.argv[1] == "swarms"
results, sys.stdout = sys.stdout, sys.stderr

if IS_SWARMS:
    import swarms as library
else:
    import agency_swarm as library


def agent(name, delay=0):
    """The provider answers `<name>`, after the delay."""
    prompt, url = f"name={name} delay={delay} Answer briefly.", os.environ["OPENAI_BASE_URL"]
    if IS_SWARMS:
        options = {"max_loops": 1, "print_on": False, "output_type": "final"}
        return library.Agent(agent_name=name, system_prompt=prompt, model_name=MODEL, **options)
    return library.Agent(name, instructions=prompt, model=MODEL, llm_base_url=url, llm_api="chat")


def team(size):
    return [agent(f"a{number}") for number in range(size)]


def answering(structure, names):
    def run():
        output = str(structure.run("Go"))
        assert all(f"<{name}>" in output for name in names), output[:500]

    return run


def sequence(size):
    return answering(library.SequentialWorkflow(agents=team(size)), [f"a{size - 1}"])


def concurrent(size):
    workflow = library.ConcurrentWorkflow(agents=team(size), max_workers=32)
    return answering(workflow, [f"a{number}" for number in range(size)])


def mixture(size):
    workflow = library.MixtureOfAgents(agents=team(size), aggregator_agent=agent("sum"), layers=3)
    return answering(workflow, ["sum"])


def wired(agents, edges):
    options = {"auto_compile": False} if IS_SWARMS else {}
    graph = library.GraphWorkflow(max_parallel_nodes=32, **options)
    for member in agents:
        graph.add_node(member)
    for source, target in edges:
        graph.add_edge(f"a{source}", f"a{target}")
    return graph


def uneven_graph(size):
    """Twenty chains, in which one node in ten takes half a second and the rest 20 ms."""
    chance = random.Random(0)
    agents = [agent(f"a{n}", 0.5 if chance.random() < 0.1 else 0.02) for n in range(size)]
    graph = wired(agents, [(n - 20, n) for n in range(20, size)])
    return answering(graph, [f"a{number}" for number in range(size)])


def building(size):
    return lambda: team(size)


def compiling(size):
    """Layers of ten, each node with two predecessors. One agent stands under every name."""
    one, agents = agent("a"), []
    for number in range(size):
        agents.append(twin := object.__new__(type(one)))
        vars(twin).update(vars(one), name=f"a{number}", agent_name=f"a{number}")
    edges = [(n - n % 10 - 10 + (n + k) % 10, n) for n in range(10, size) for k in (0, 1)]
    return wired(agents, edges).compile


JOBS = {
    job.__name__: job for job in (sequence, concurrent, mixture, uneven_graph, building, compiling)
}

for line in sys.stdin:
    name, size = json.loads(line)
    work = JOBS[name](size)
    gc.collect()
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    taken = [1000 * (time.process_time() - cpu), 1000 * (time.perf_counter() - wall)]
    print(json.dumps(taken), file=results, flush=True)
