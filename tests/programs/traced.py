"""Sends a run's telemetry to the OTLP endpoint in its environment, or with `none` to nobody."""

import sys

from agency_swarm import (
    Agency,
    Agent,
    ConcurrentWorkflow,
    ContextThreadPoolExecutor,
    function_tool,
    trace_run,
)
from agency_swarm.testing import Script, call, delegate, http_error

KEY = "private-0123456789"


def configure(broken):
    from opentelemetry import metrics, trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    class Broken(SpanProcessor):
        def on_start(self, span, parent_context=None):
            assert "chat" not in span.name

        def on_end(self, span):
            raise RuntimeError

    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(Broken() if broken else BatchSpanProcessor(OTLPSpanExporter()))
    metrics.set_meter_provider(MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())]))


def look_up() -> str:
    with ContextThreadPoolExecutor() as pool:
        return pool.submit(Agent(name="Clerk").run, "Find it").result()


def jam() -> str:
    raise OSError("The confidential drawer is stuck.")


@function_tool(needs_approval=True)
def pay() -> str:
    return "Paid."


@trace_run("job")
def job():
    lead = Agent(
        name="Lead", llm_api_key=KEY, fallback_models=["gpt-4.1"], tools=[look_up, jam, pay]
    )
    panel = ConcurrentWorkflow([Agent(name="A"), Agent(name="B")], name="Panel")
    chat = Agency(lead, communication_flows=[lead > panel]).thread("t1")
    steps = [call("look_up"), call("jam"), delegate("Panel", "Help")]
    with Script(
        {"Lead": [http_error(404), steps, call("pay")], "B": [http_error(401)], "*": lambda _: "ok"}
    ):
        return chat.get_response_sync(f"My confidential key is {KEY}. {'x' * 20_000}")


if sys.argv[1] != "none":
    configure(broken=sys.argv[1] == "broken")
result = job()
print(
    result.usage["input_tokens"],
    len(result.interruptions),
    "agency_swarm.run.observing" in sys.modules,
)
