"""Test agents: script their model's replies, or replay recorded runs without their tools."""

from .checks import judge, same_route, same_tool_calls
from .evaluation import Evaluation, assert_replays, evaluate
from .exports import Recording
from .provider import Provider
from .replaying import Replay, replay
from .replies import (
    Reply,
    call,
    cut,
    delegate,
    failed,
    http_error,
    incomplete,
    reasoning,
    transfer,
)
from .request import Request
from .script import Script

__all__ = [
    "Evaluation",
    "Provider",
    "Recording",
    "Replay",
    "Reply",
    "Request",
    "Script",
    "assert_replays",
    "call",
    "cut",
    "delegate",
    "evaluate",
    "failed",
    "http_error",
    "incomplete",
    "judge",
    "reasoning",
    "replay",
    "same_route",
    "same_tool_calls",
    "transfer",
]
