"""A run's record as lines of text."""

from collections.abc import Iterator

from agency_swarm import terminal_text
from agency_swarm.history.items import encode, texts_of
from agency_swarm.integrations.outline import calls_in, outline
from agency_swarm.records import RunRecord, Step
from agency_swarm.testing.conduct import arguments_of, name_of
from agency_swarm.testing.evaluation import dollars
from agency_swarm.usage import UsageTotals

_SHORT = 200


def one_line(value: object, limit: int | None = None) -> str:
    return terminal_text.one_line(
        value if isinstance(value, str) else encode(value).decode(), limit
    )


def started(record: RunRecord) -> str:
    return f"{record.created_at.astimezone():%Y-%m-%d %H:%M:%S}"


class Timeline:
    def __init__(self, record: RunRecord, full: bool) -> None:
        self._record = record
        self._limit = None if full else _SHORT

    def lines(self) -> Iterator[str]:
        record = self._record
        about = {"user": record.user, "thread": record.thread_id, "started": started(record)}
        yield one_line(", ".join([record.run_id, *(f"{k} {v}" for k, v in about.items() if v)]))
        yield from self._steps()
        for call in record.approvals():
            yield one_line(f"Waiting for approval: {call.tool} {call.arguments} ({call.call_id})")
        seconds = self._offset(record.steps[-1]) if record.steps else 0
        ending = f"{record.status.capitalize()} after {seconds:.2f}s, {_spent(record.usage)}"
        yield one_line(f"{ending}: {record.error}" if record.error else ending)

    def _offset(self, step: Step) -> float:
        return max(step.at - self._record.created_at.timestamp(), 0)

    def _steps(self) -> Iterator[str]:
        figures = ""
        for depth, step, call in outline(self._record):
            if call:
                arguments = one_line(arguments_of(call), self._limit)
                text = f"{step.agent} calls {name_of(call)} {arguments}"
            else:
                text, figures = self._summary(step), _figures(step)
            if text:
                yield f"{self._offset(step):8.2f}s  {'    ' * depth}{one_line(text + figures)}"
                figures = ""

    def _summary(self, step: Step) -> str | None:
        agent, data = step.agent, step.data
        match step.kind:
            case "input":
                return f"{agent} receives: {self._said(step)}"
            case "model" if (said := self._said(step)) or not calls_in(step):
                return f"{agent} says: {said}"
            case "tool" if step.status in ("unknown", "incomplete"):
                return f"{data['tool'] or 'The call'} {step.status.upper()}"
            case "tool" if step.error:
                return f"{data['tool'] or 'The call'} FAILED: {step.error}"
            case "tool":
                output = one_line(step.items[0].get("output", ""), self._limit)
                return f"{data['tool'] or 'The call'} returns: {output}"
            case "handoff":
                return f"{agent} hands off to {data['to']}"
            case "decision":
                verdict = "approved" if data["approved"] else "rejected"
                return f"{data['tool']} {verdict}" + (f" by {data['by']}" if data["by"] else "")
            case "failure":
                return f"{agent}'s model FAILED: {step.error}"
            case "end" if step.error:
                return f"{agent} FAILED: {step.error}"
            case "charge":
                return f"{agent} makes a side call"
            case "feedback":
                return f"A guardrail refuses {agent}'s answer: {self._said(step)}"
            case "note" if said := self._said(step):
                return f"Note ({step.items[0].get('message_origin', agent)}): {said}"
            case _:
                return None

    def _said(self, step: Step) -> str:
        texts = (text for item in step.items if "role" in item for text in texts_of(item))
        return one_line(" ".join(texts), self._limit)


def _figures(step: Step) -> str:
    seconds = None if step.seconds is None else f"{step.seconds:.2f}s"
    known = [*filter(None, (step.data.get("model"), seconds, step.usage and _spent(step.usage)))]
    return f" ({', '.join(known)})" if known else ""


def _spent(usage: UsageTotals) -> str:
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    return f"{tokens}, {dollars(usage['total_cost'])}"
