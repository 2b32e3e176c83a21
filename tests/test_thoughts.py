"""The search is tested on the Game of 24, with a model that does the arithmetic of one step."""

import asyncio
import itertools
import json
import operator
import re
from fractions import Fraction

import pytest

from agency_swarm import AgentLLMError, TreeOfThoughts
from agency_swarm.testing import Script, http_error
from ensemble import fields_wanted

SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
STEP = re.compile(r"(\S+) ([-+*/]) (\S+) = (\S+) \(left: ([^)]*)\)")


def numbers(text):
    return sorted(map(Fraction, text.split()))


def moves(left):
    for (i, a), (j, b) in itertools.permutations(enumerate(left), 2):
        for sign, apply in SIGNS.items():
            if b or sign != "/":
                rest = sorted([apply(a, b), *(n for k, n in enumerate(left) if k not in (i, j))])
                yield f"{a} {sign} {b} = {apply(a, b)} (left: {' '.join(map(str, rest))})", rest


def promise(left):
    """It can see one move ahead and no further, so the first step is a guess."""
    if len(left) == 3:
        return 0.6 + 0.1 * any(n and 24 % n == 0 for n in left)
    return float(left == [24] or any(rest == [24] for _, rest in moves(left)))


def left_in(text):
    steps = STEP.findall(text)
    return numbers(steps[-1][4] if steps else re.search(r"Task:\n(.*)", text)[1])


def player(request):
    left = left_in(request.message)
    match fields_wanted(request):
        case ["thoughts"]:
            options = {tuple(rest): text for text, rest in moves(left)}
            sensible = [t for rest, t in options.items() if all(n > 0 and n % 1 == 0 for n in rest)]
            return json.dumps({"thoughts": [{"content": text} for text in sensible]})
        case ["score"]:
            return json.dumps({"score": promise(left)})
    return "; ".join(step[0] for step in STEP.finditer(request.message))


def reaches_24(puzzle, steps):
    left = numbers(puzzle)
    for a, sign, b, _, _ in (STEP.fullmatch(step).groups() for step in steps):
        left.remove(Fraction(a))
        left.remove(Fraction(b))
        left.append(SIGNS[sign](Fraction(a), Fraction(b)))
    return left == [24]


@pytest.mark.parametrize("search", ["bfs", "dfs"])
@pytest.mark.parametrize(
    ("puzzle", "solvable"), [("4 9 10 13", True), ("3 5 7 13", True), ("1 1 1 1", False)]
)
async def test_the_game_of_24(search, puzzle, solvable):
    tree = TreeOfThoughts(search_algorithm=search, num_thoughts=30, breadth=30)
    with Script({"*": player}) as script:
        answer = await tree.arun(puzzle)
    result = tree.last_result
    assert result.solved == reaches_24(puzzle, result.steps) == solvable
    assert answer == result.answer == "; ".join(result.steps)
    assert result.llm_calls == result.usage["request_count"] == len(script.requests)
    assert (
        result.nodes_expanded == sum(fields_wanted(r) == ["thoughts"] for r in script.requests) >= 3
    )


def scripted(tree, scores, votes=None):
    """A model for a tree of named thoughts. A name in capitals is final."""

    def model(request):
        last = (re.findall(r"\d\. (\w+)", request.message) or ["root"])[-1]
        match fields_wanted(request):
            case ["thoughts"] if last in tree:
                found = [{"content": name, "is_final": name.isupper()} for name in tree[last]]
                return json.dumps({"thoughts": found})
            case ["score"]:
                return json.dumps({"score": scores[last]})
            case ["best"]:
                return json.dumps({"best": votes.pop(0)})
        return http_error(401)

    return Script({"*": model})


TREE = {"root": ["a", " a ", "b", "c"], "a": ["d"], "b": ["E"], "c": ["F"], "d": ["G"]}
SCORES = {"a": 0.9, "b": 0.8, "c": 0.7, "d": 0.6, "E": 0.6, "F": 1, "G": 0.5}


@pytest.mark.parametrize(
    ("options", "steps", "expanded"),
    [
        ({}, "bE", 3),
        ({"breadth": 3}, "cF", 4),
        ({"search_algorithm": "dfs"}, "adG", 3),
        ({"search_algorithm": "dfs", "value_threshold": 0.55}, "bE", 4),
        ({"max_depth": 1}, "a", 1),
    ],
)
async def test_each_search_takes_its_own_way(options, steps, expanded):
    tree = TreeOfThoughts(**options)
    with scripted(TREE, SCORES):
        assert await tree.arun("Go") == steps[-1]
    assert (tree.last_result.steps, tree.last_result.nodes_expanded) == ([*steps], expanded)
    assert [child.content for child in tree.last_result.root.children] == ["a", "b", "c"]


async def test_with_no_solution_and_no_answer_it_raises():
    with scripted(TREE, SCORES) as script, pytest.raises(AgentLLMError):
        await TreeOfThoughts(max_expansions=1).arun("Go")
    assert script.requests[-1].message.endswith("1. a\n\nGive the final answer to the task.")


async def test_votes_are_shares_of_the_leaders():
    tree = TreeOfThoughts(evaluation_strategy="vote", n_evaluate_samples=4, breadth=1)
    with scripted(TREE, SCORES, votes=[2, 9, 1, 2]):
        await tree.arun("Go")
    scores = {thought.content: thought.score for thought in tree.last_result.root.descendants()}
    assert scores == {"a": 0.5, "b": 1, "c": 0, "E": 1}


async def test_sampling_asks_once_for_each_candidate_and_each_caller_gets_its_own_result():
    def model(request):
        word = request.message.split()[1]
        replies = {"content": json.dumps({"content": word}), "score": '{"score": 1}'}
        return replies[fields[0]] if (fields := fields_wanted(request)) else word

    async def caller(word):
        await tree.arun(word)
        await asyncio.sleep(0.05)
        return tree.last_result.steps, tree.last_result.llm_calls

    tree = TreeOfThoughts(generation_strategy="sample", max_depth=1)
    with Script({"*": model}):
        assert await asyncio.gather(caller("x"), caller("y")) == [(["x"], 5), (["y"], 5)]
