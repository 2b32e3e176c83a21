"""Add typed outcomes to items that were stored in format version 1, which had only their text."""

import re

from .items import Item

# Frozen: these are the texts that version 1 wrote, whatever the runtime writes now.
_PRIVATE_FAILURE = re.compile(r"Error: the tool failed\.|Error: .{1,200}? could not answer\.")
_STATUS_BY_PREFIX = {
    "An error occurred while running the tool": "failed",
    "Not done: ": "rejected",
    "The outcome of this call is unknown: ": "unknown",
}
OUTPUT_PREFIXES = ("Error: ", *_STATUS_BY_PREFIX)


def upgrade_item(item: Item) -> Item:
    """Return `item` with the `step_status` and `public_output` that its output implies."""
    output = item.get("output")
    if "step_status" in item or not isinstance(output, str):
        return item
    if failure := _PRIVATE_FAILURE.match(output):
        return item | {"step_status": "failed", "public_output": failure[0]}
    for prefix, status in _STATUS_BY_PREFIX.items():
        if output.startswith(prefix):
            return item | {"step_status": status}
    return item
