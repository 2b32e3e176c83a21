"""Spans and metrics, through the real OTLP exporter to a receiver on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agency_swarm import trace_run

PROGRAM = Path(__file__).parent / "programs" / "traced.py"


class Received:
    def __init__(self, mode="otlp", **variables):
        bodies = self.bodies = {"/v1/traces": b"", "/v1/metrics": b""}

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies[self.path] += self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Receiver) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
            environment = os.environ | {"SWARMS_TELEMETRY_ON": ""} | endpoint | variables
            command = [sys.executable, PROGRAM, mode]
            self.printed = subprocess.check_output(command, env=environment, text=True).split()
            server.shutdown()
        traces = ExportTraceServiceRequest.FromString(bodies["/v1/traces"]).resource_spans
        self.spans = [span for each in traces for scope in each.scope_spans for span in scope.spans]

    def paths(self):
        by_id = {span.span_id: span for span in self.spans}

        def path(span):
            parent = by_id.get(span.parent_span_id)
            return f"{path(parent)} > {span.name}" if parent else span.name

        return {path(span).removeprefix("job > "): attributes_of(span) for span in self.spans}

    def points(self, name):
        sent = ExportMetricsServiceRequest.FromString(self.bodies["/v1/metrics"]).resource_metrics
        found = (m for each in sent for scope in each.scope_metrics for m in scope.metrics)
        return [p for metric in found if metric.name == name for p in metric.histogram.data_points]


def attributes_of(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def test_a_run_is_one_trace_with_usage_and_absorbed_errors_and_no_text():
    received = Received()
    spans, tokens = received.paths(), int(received.printed[0])
    lead = "Agency.run > invoke_agent Lead"
    look_up, panel = f"{lead} > execute_tool look_up", f"{lead} > invoke_workflow Panel"
    clerk = f"{look_up} > Agent.run > invoke_agent Clerk"
    assert len({span.trace_id for span in received.spans}) == 1
    assert {
        f"{clerk} > chat gpt-6-luna",
        "Agent.init",
        "ConcurrentWorkflow.init",
        "Agency.init",
    } <= spans.keys()
    assert {path: each["error.type"] for path, each in spans.items() if "error.type" in each} == {
        f"{lead} > chat gpt-6-luna": "NotFoundError",
        f"{lead} > execute_tool jam": "OSError",
        f"{panel} > invoke_agent B": "AgentLLMError",
        f"{panel} > invoke_agent B > chat gpt-6-luna": "AuthenticationError",
    }
    run, used = spans["Agency.run"], "gen_ai.usage.input_tokens"
    assert (run[used], run["agency_swarm.status"], run["gen_ai.conversation.id"]) == (
        tokens,
        "waiting",
        "t1",
    )
    assert spans[lead][used] + spans[clerk][used] + spans[panel][used] == tokens
    assert b"confidential" not in b"".join(received.bodies.values())

    counted = received.points("gen_ai.client.token.usage")
    assert sum(p.sum for p in counted if attributes_of(p)["gen_ai.token.type"] == "input") == tokens
    timed = map(attributes_of, received.points("gen_ai.client.operation.duration"))
    operations = {each["gen_ai.operation.name"] for each in timed}
    assert operations == {"chat", "execute_tool", "invoke_agent", "invoke_workflow"}


def test_text_is_sent_when_asked_for_cut_and_without_secrets():
    received = Received(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    sent = received.paths()["Agency.run > invoke_agent Lead > chat gpt-4.1"][
        "gen_ai.input.messages"
    ]
    assert ("My confidential key is [redacted]" in sent, len(sent)) == (True, 16_000)
    assert b"drawer is stuck" in received.bodies["/v1/traces"]
    assert b"private-0123" not in received.bodies["/v1/traces"]


@pytest.mark.parametrize(
    ("mode", "variables", "observed"),
    [("none", {}, False), ("otlp", {"SWARMS_TELEMETRY_ON": "false"}, False), ("broken", {}, True)],
)
def test_with_no_backend_or_a_broken_one_the_run_is_the_same(mode, variables, observed):
    received = Received(mode, **variables)
    assert (received.printed[1:], received.spans) == (["1", str(observed)], [])


def test_trace_run_accepts_annotations_that_are_undefined_at_runtime():
    @trace_run
    def double(number: Undefined):  # noqa: F821
        return 2 * number

    assert double(2) == 4
