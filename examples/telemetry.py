"""Print a run's spans. Needs opentelemetry-sdk; swap the exporter to send them to a backend."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from agency_swarm import Agency, Agent


def line(span):
    tokens = span.attributes.get("gen_ai.usage.input_tokens", 0)
    return f"{span.name}: {(span.end_time - span.start_time) / 1e6:.0f} ms, {tokens} tokens in\n"


provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=line)))
trace.set_tracer_provider(provider)

host = Agent(name="Host", instructions="Ask the Geographer about places.")
geographer = Agent(name="Geographer", description="Knows places.")
print(Agency(host, communication_flows=[host > geographer]).run("Where is Timbuktu?"))
