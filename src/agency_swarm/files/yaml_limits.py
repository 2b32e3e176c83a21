"""Reject YAML whose aliases or nesting would exhaust memory or the stack when it is loaded."""

from dataclasses import dataclass
from typing import Any, cast

import yaml

MAX_DEPTH = 200
MAX_EXPANSION_FACTOR = 100
MIN_SIZE_LIMIT = 1_000_000
_NODE_SIZE = 10
"""Characters counted for each node besides its text, so that empty nodes count too."""


@dataclass(slots=True)
class _Node:
    """The size in characters and the nesting depth of a node, with its aliases expanded."""

    anchor: str | None
    size: int = _NODE_SIZE
    depth: int = 0


def check_yaml_limits(text: str | bytes, loader: Any) -> None:
    """Raise ValueError if `text` exceeds a limit. It reads parser events and expands nothing."""
    size_limit = max(MIN_SIZE_LIMIT, MAX_EXPANSION_FACTOR * len(text))
    anchors: dict[str | None, _Node] = {}
    stack = [_Node(None)]
    for event in cast(Any, yaml).parse(text, loader):
        line_number = event.start_mark.line + 1
        match event:
            case yaml.CollectionStartEvent():
                stack.append(_Node(cast(Any, event).anchor))
                _check_depth(len(stack) - 1, line_number)
                continue
            case yaml.CollectionEndEvent():
                node = stack.pop()
                node.depth += 1
            case yaml.ScalarEvent():
                node = _Node(event.anchor, _NODE_SIZE + len(event.value))
            case yaml.AliasEvent():
                if any(parent.anchor == event.anchor for parent in stack):
                    raise ValueError(
                        f"The YAML alias *{event.anchor} on line {line_number} is inside its own "
                        "anchor. Remove it, or use $ref in an OpenAPI document."
                    )
                # The loader reports an undefined alias.
                node = anchors.get(event.anchor) or _Node(None)
            case _:
                continue
        anchors[node.anchor] = node
        parent = stack[-1]
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth)
        _check_depth(len(stack) - 1 + node.depth, line_number)
        if parent.size > size_limit:
            raise ValueError(
                f"The YAML aliases expand to more than {size_limit:,} characters by line "
                f"{line_number}. Use fewer nested aliases."
            )


def _check_depth(depth: int, line_number: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(
            f"The YAML is nested more than {MAX_DEPTH} levels deep on line {line_number}. "
            "Flatten it."
        )
