"""`TreeOfThoughts`: search among partial solutions, with a model to propose and to rate them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, Unpack

from pydantic import BaseModel, Field

from agency_swarm.keywords import at_least, checked_fraction, one_of
from agency_swarm.usage import UsageTotals

from .failures import Failure
from .stage import Stage
from .structure import Common, ModelChoice, Structure

_THINKER = "You solve a task in small steps, and judge partial solutions soberly."


class Candidate(BaseModel):
    content: str
    is_final: bool = Field(default=False, description="Whether this step completes the task.")


class Candidates(BaseModel):
    thoughts: list[Candidate]


class Rating(BaseModel):
    score: float = Field(ge=0, le=1, description="From 0, a dead end, to 1, sure to succeed.")


class Vote(BaseModel):
    best: int = Field(description="The number of the most promising candidate.")


@dataclass(eq=False)
class Thought:
    steps: tuple[str, ...] = ()
    """The path from the root, ending with this thought."""
    is_final: bool = False
    score: float = 0
    children: list[Thought] = field(default_factory=list["Thought"], repr=False)

    @property
    def content(self) -> str:
        return self.steps[-1] if self.steps else ""

    @property
    def depth(self) -> int:
        return len(self.steps)

    def descendants(self) -> Iterator[Thought]:
        for child in self.children:
            yield child
            yield from child.descendants()


@dataclass
class SearchResult:
    answer: str
    solved: bool
    steps: list[str]
    root: Thought
    nodes_expanded: int
    llm_calls: int
    usage: UsageTotals


class TreeOfThoughts(Structure):
    fewest_members = 0
    reports = True

    def __init__(
        self,
        *,
        model_name: ModelChoice = None,
        agent: object = None,
        search_algorithm: Literal["bfs", "dfs"] = "bfs",
        generation_strategy: Literal["propose", "sample"] = "propose",
        evaluation_strategy: Literal["value", "vote"] = "value",
        num_thoughts: int = 3,
        breadth: int = 2,
        max_depth: int = 3,
        n_evaluate_samples: int = 1,
        value_threshold: float = 0.5,
        max_expansions: int | None = None,
        thought_description: str = "One small step towards the solution.",
        evaluation_criteria: str = "Is it correct so far, and can it lead to a full solution?",
        **options: Unpack[Common],
    ) -> None:
        options["max_workers"] = options.get("max_workers") or 8
        super().__init__(**options)
        self._run_once()
        self.thinker = self.helper("Thinker", _THINKER, model_name, agent)
        self.search_algorithm = one_of(("bfs", "dfs"), "search_algorithm", search_algorithm)
        self.generation_strategy = one_of(
            ("propose", "sample"), "generation_strategy", generation_strategy
        )
        self.evaluation_strategy = one_of(
            ("value", "vote"), "evaluation_strategy", evaluation_strategy
        )
        self.num_thoughts = at_least(1, "num_thoughts", num_thoughts)
        self.breadth = at_least(1, "breadth", breadth)
        self.max_depth = at_least(1, "max_depth", max_depth)
        self.n_evaluate_samples = at_least(1, "n_evaluate_samples", n_evaluate_samples)
        self.value_threshold = checked_fraction("value_threshold", value_threshold)
        self.max_expansions = at_least(1, "max_expansions", max_expansions, or_none=True)
        self.thought_description = thought_description
        self.evaluation_criteria = evaluation_criteria

    @property
    def last_result(self) -> SearchResult | None:
        return self.last_report.get("result")

    async def conduct(self, stage: Stage) -> str:
        search, root = _Search(self, stage), Thought()
        find = search.by_breadth if self.search_algorithm == "bfs" else search.by_depth
        solution = await find(root)
        best = solution or max(root.descendants(), key=lambda t: (t.score, t.depth), default=root)
        prompt = f"{search.shown(best)}\n\nGive the final answer to the task."
        answer = await stage.attempt(stage.ask(self.thinker, prompt))
        if isinstance(answer, Failure):
            if solution is None:
                raise answer.error
            answer = solution.content
        stage.post(self.thinker.name, answer)
        usage = stage.usage
        found = (solution is not None, list(best.steps), root, search.expanded)
        stage.report["result"] = SearchResult(answer, *found, usage["request_count"], usage)
        return answer


class _Search:
    def __init__(self, options: TreeOfThoughts, stage: Stage) -> None:
        self._options = options
        self._stage = stage
        self.expanded = 0

    async def by_breadth(self, root: Thought) -> Thought | None:
        frontier, finals = [root], list[Thought]()
        while frontier:
            survivors = await self._expand(frontier)
            finals += [thought for thought in survivors if thought.is_final]
            frontier = [t for t in survivors if not t.is_final][: self._options.breadth]
            if frontier and any(final.score >= frontier[0].score for final in finals):
                break
        return max(finals, key=lambda final: final.score, default=None)

    async def by_depth(self, root: Thought) -> Thought | None:
        stack = [root]
        while stack and not stack[-1].is_final:
            stack += reversed(await self._expand([stack.pop()]))
        return stack[-1] if stack else None

    def shown(self, thought: Thought) -> str:
        return f"Task:\n{self._stage.task}\n\nSteps so far:\n{_numbered(thought.steps)}"

    async def _expand(self, parents: list[Thought]) -> list[Thought]:
        """Return the children that are worth going on with, the best first."""
        options = self._options
        if options.max_expansions is not None:
            parents = parents[: options.max_expansions - self.expanded]
        self.expanded += len(parents)
        calls = 1 if options.generation_strategy == "propose" else options.num_thoughts
        asked = [parent for parent in parents for _ in range(calls)]
        for parent, found in zip(asked, await self._stage.map(self._generate, asked), strict=True):
            for candidate in found:
                self._adopt(parent, candidate)
        children = [child for parent in parents for child in parent.children]
        if children:
            await (self._rate if options.evaluation_strategy == "value" else self._vote)(children)
        survivors = [child for child in children if child.score >= options.value_threshold]
        return sorted(survivors, key=lambda child: -child.score)

    def _adopt(self, parent: Thought, candidate: Candidate) -> None:
        known = ["", *(_plain(child.content) for child in parent.children)]
        if _plain(candidate.content) not in known and len(known) <= self._options.num_thoughts:
            is_final = candidate.is_final or parent.depth + 1 >= self._options.max_depth
            parent.children.append(Thought((*parent.steps, candidate.content), is_final))

    async def _generate(self, parent: Thought) -> list[Candidate]:
        options = self._options
        prompt = f"{self.shown(parent)}\n\nWhat a step is: {options.thought_description}\n\n"
        if options.generation_strategy == "sample":
            one = await self._decide(Candidate, f"{prompt}Propose the next step.")
            return [one] if one else []
        prompt += f"Propose up to {options.num_thoughts} different candidates for the next step."
        several = await self._decide(Candidates, prompt)
        return several.thoughts if several else []

    async def _rate(self, thoughts: list[Thought]) -> None:
        async def rate(thought: Thought) -> Rating | None:
            question = f"Rate these steps. {self._options.evaluation_criteria}"
            return await self._decide(Rating, f"{self.shown(thought)}\n\n{question}")

        samples = self._options.n_evaluate_samples
        ratings = await self._stage.map(rate, [t for t in thoughts for _ in range(samples)])
        for index, thought in enumerate(thoughts):
            own = ratings[index * samples : (index + 1) * samples]
            thought.score = fmean([rating.score for rating in own if rating] or [0])

    async def _vote(self, thoughts: list[Thought]) -> None:
        paths = (f"Candidate {n}:\n{_numbered(t.steps)}" for n, t in enumerate(thoughts, 1))
        question = f"Vote for the best candidate. {self._options.evaluation_criteria}"
        prompt = "\n\n".join([f"Task:\n{self._stage.task}", *paths, question])
        votes = Counter([1])
        if len(thoughts) > 1:
            samples = range(self._options.n_evaluate_samples)
            cast = await self._stage.map(lambda _: self._decide(Vote, prompt), samples)
            votes = Counter(vote.best for vote in cast if vote and 0 < vote.best <= len(thoughts))
        for number, thought in enumerate(thoughts, 1):
            thought.score = votes[number] / max(votes.values(), default=1)

    async def _decide[Shaped: BaseModel](self, shape: type[Shaped], prompt: str) -> Shaped | None:
        stage = self._stage
        outcome = await stage.attempt(stage.decide(self._options.thinker, shape, prompt))
        return None if isinstance(outcome, Failure) else outcome


def _numbered(steps: Sequence[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)) or "None yet."


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
