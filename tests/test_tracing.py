import contextlib

import agents
import pytest

from agency_swarm import Agency, Agent, RunConfig, trace
from agency_swarm.testing import Script, delegate


class Collector(agents.TracingProcessor):
    def __init__(self):
        self.traces, self.spans = [], []

    def on_trace_start(self, trace):
        self.traces.append(trace.trace_id)

    def on_span_end(self, span):
        self.spans.append(span.export())

    def on_trace_end(self, trace): ...
    def on_span_start(self, span): ...
    def shutdown(self): ...
    def force_flush(self): ...


@pytest.mark.parametrize(
    ("around", "config", "option", "traced"),
    [
        (False, None, False, False),
        (False, RunConfig(), False, False),
        (False, RunConfig(tracing_disabled=True), True, False),
        (True, None, False, True),
        (False, RunConfig(workflow_name="Desk"), False, True),
        (False, RunConfig(trace_id=f"trace_{'a' * 32}"), False, True),
        (False, None, True, True),
    ],
)
async def test_traces_are_made_only_when_asked_for(talk, around, config, option, traced):
    collector = Collector()
    agents.set_trace_processors([collector])
    a, b = Agent(name="A"), Agent(name="B")
    agency = Agency(a, communication_flows=[a > b], openai_tracing=option)
    with Script({"A": [delegate("B", "x"), "ok"], "B": ["b"]}):
        with trace("Outer") if around else contextlib.nullcontext():
            await talk(agency, "go", run_config=config)

    (stored,) = {item["run_trace_id"] for item in await agency.messages()}
    assert collector.traces == ([stored] if traced else [])
    kinds = [span["span_data"]["type"] for span in collector.spans]
    assert (kinds.count("response"), kinds.count("agent")) == ((3, 2) if traced else (0, 0))
