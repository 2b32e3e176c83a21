"""Print how much of each request a provider's cache could serve, over the turns of one chat."""

import json
from itertools import pairwise, takewhile

from entrants import OURS, PEERS, started
from model import reply
from workloads import Workload

TURNS = 20
CHATS = [
    Workload("21 tools, a call each turn", "chat", tools=21, calls=1, reasoning=1),
    Workload("The same with a reminder", "chat", tools=21, calls=1, reasoning=1, reminders=1),
    Workload("The same through a delegate", "chat", tools=21, calls=1, reasoning=1, delegates=1),
]


def prompt_of(request):
    """Return the request as a provider reads it."""
    parts = [request.body.get("tools"), request.instructions, *request.items]
    return "".join(json.dumps(part) for part in parts)


def count_common_prefix(first, second):
    return sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))


def reusable_share(requests):
    """Return the share of each agent's requests' bytes that its next request begins with."""
    kept = sent = 0
    for agent in {tuple(request.tools) for request in requests}:
        prompts = [prompt_of(each) for each in requests if tuple(each.tools) == agent]
        kept += sum(count_common_prefix(*pair) for pair in pairwise(prompts))
        sent += sum(map(len, prompts[:-1]))
    return kept / sent


def main():
    with started([OURS, *PEERS], reply) as (entrants, provider):
        print(f"| Reusable prefix | {' | '.join(each.name for each in entrants)} |")
        print("|" + "-|" * (len(entrants) + 1))
        for chat in CHATS:
            cells = []
            for entrant in entrants.values():
                cells.append("")
                if entrant.prepare(chat):
                    entrant.ask("converse", TURNS)
                    cells[-1] = f"{reusable_share(provider.requests):.1%}"
            print(f"| {chat.name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
