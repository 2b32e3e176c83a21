import inspect
import pkgutil
import re
from pathlib import Path

import openai

from agency_swarm import Agency, Agent, Limits, MCPConnection
from agency_swarm.integrations import ServerLimits
from agency_swarm.integrations.a2a import A2AAgent

PAGE = Path(__file__).parent.parent / "docs" / "defaults.md"


def code(name):
    return pkgutil.resolve_name(f"agency_swarm.{name}")


def default(function, option):
    return inspect.signature(function).parameters[option].default


def value_of(text):
    if not text[0].isdigit():
        return None if text == "None" else text.strip("`")
    number, _, unit = text.partition(" ")
    return int(number.replace(",", "")) * (2**20 if unit == "MiB" else 1)


def test_the_table_of_limits_and_defaults_says_what_the_code_does():
    rows = re.findall(r"^\| \[(.*?)\]\(.*?\) \| (.*?) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    assert {what: value_of(text) for what, text in rows} == {
        "Model calls in a turn": Limits().model_calls,
        "Delegations deep": Limits().depth,
        "Dollars for a turn": Limits().cost_usd,
        "Tokens for a turn": Limits().total_tokens,
        "Seconds for a turn": Limits().seconds,
        "Retries after an output guardrail trips": default(Agent, "validation_attempts"),
        "A stopped run's wait for a sync tool": code("run.calls:STOP_GRACE_SECONDS"),
        "A model call that receives nothing": code("models.watchdog:IDLE_TIMEOUT_SECONDS"),
        "Between `model_call_slow` events": code("models.watchdog:SLOW_CALL_SECONDS"),
        "Nesting of a stored context value": code("context:MAX_CONTEXT_DEPTH"),
        "An idempotency key": code("run.idempotency:MAX_KEY_LENGTH"),
        "A reply kept for its idempotency key": code(
            "integrations.idempotency:KEY_RETENTION_SECONDS"
        ),
        "A recorded reply": code("integrations.idempotency:MAX_REPLY_BYTES"),
        "Nesting of a YAML file": code("files.yaml_limits:MAX_DEPTH"),
        "A structure's members at once": code("swarms.structure:_MOST_WORKERS"),
        "An autonomous agent's replies": code("abilities.autonomy:Autonomy.max_subtask_iterations"),
        "Model": code("models.settings:DEFAULT_MODEL"),
        "Tries for a model call": openai.DEFAULT_MAX_RETRIES + 1,
        "Longest `Retry-After` that is honoured": code("models.retry:_LONGEST_RETRY_AFTER"),
        "Window of an unknown model": code("run.summarising:_UNKNOWN_WINDOW"),
        "Compaction of an unknown OpenAI model": code(
            "models.settings:_THRESHOLD_FOR_UNKNOWN_WINDOW"
        ),
        "A summary": code("run.summarising:_LONGEST_SUMMARY"),
        "An image in `img`": code("files.images:_MOST_BYTES"),
        "Tries for a tool call": default(Agent, "tool_retry_attempts"),
        "An OpenAPI call": code("tools.openapi.tools:TIMEOUT"),
        "An OpenAPI reply": code("tools.openapi.exchange:_LARGEST_REPLY"),
        "Redirects of a download": code("files.fetch:MOST_REDIRECTS"),
        "An MCP tool call": default(MCPConnection, "tool_timeout"),
        "A shell command": code("tools:PersistentShellTool.timeout_seconds"),
        "Kept from each end of long output": code("tools.built_in.excerpt:_KEPT"),
        "A file for `LoadFileAttachment`": code("tools.built_in.attachment:_LARGEST"),
        "A page of a skill's file": code("abilities.skills:_PAGE"),
        "Memory shown at the start of a run": code("abilities.memory:_PRELOADED"),
        "A thread's id or user": code("store.base:_LONGEST_NAME"),
        "Finished runs kept with no database": code("store.memory:_FINISHED_RUNS_KEPT"),
        "A dead process's hold on a thread": code("store.sql.leases:LEASE_SECONDS"),
        "A turn's wait for the database": code("store.sql.database:_PATIENCE_SECONDS"),
        "Runs at once in a worker": default(Agency.work, "concurrency"),
        "A worker's runs at shutdown": code("durable.worker:_DRAIN_SECONDS"),
        "A request's body": ServerLimits().body_bytes,
        "Nesting of a request's JSON": ServerLimits().nesting,
        "Runs at once in a server": ServerLimits().concurrent_runs,
        "Runs at once for a customer": ServerLimits().runs_per_user,
        "Streams at once for a customer": ServerLimits().streams_per_user,
        "Unread part of a stream": ServerLimits().unread_bytes,
        "A server's runs at shutdown": ServerLimits().shutdown_seconds,
        "Between a stream's keepalives": code("integrations.fastapi.responses:KEEPALIVE_SECONDS"),
        "Files in `file_urls`": code("integrations.fastapi.uploads:MOST_FILES"),
        "A file in `file_urls`": code("integrations.fastapi.uploads:_LARGEST_FILE"),
        "Paused AG-UI runs in memory": code("integrations.fastapi.ag_ui:_PAUSES_KEPT"),
        "A2A tasks in memory": code("integrations.a2a.tasks:_BYTES_KEPT"),
        "A remote A2A task": default(A2AAgent, "timeout"),
    }
