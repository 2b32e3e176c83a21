"""Turn each row into the message that the agency gets."""

import json
import re
from typing import Any

from agency_swarm.loading.table import Row, Table, folded

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def columns_in(template: str) -> list[str]:
    if names := [name for name in _PLACEHOLDER.findall(template) if name]:
        return names
    raise ValueError("--template names no column. Put one in braces, as in 'Answer: {body}'.")


def messages_for(table: Table, column: str | None, template: str | None) -> list[str]:
    """Return a message for each row, which is empty if the cells it is made of are."""
    if template is not None:
        keys = {name: _key(table, name) for name in columns_in(template)}
        return [_filled(template, keys, row) for row in table.rows]
    if column is not None:
        key = _key(table, column)
        return [_cell(row, key) for row in table.rows]
    return [_whole(row) for row in table.rows]


def _key(table: Table, name: str) -> str:
    for column in (name, *table.columns):
        if folded(column) == folded(name) and column in table.columns:
            return column
    raise ValueError(
        f"The input has no column {name!r}. It has: {', '.join(map(repr, table.columns))}."
    )


def _cell(row: Row, key: str) -> str:
    # Saving a file again may change its line ends, which must not make its rows new ones.
    return as_text(row.get(key)).replace("\r\n", "\n").strip()


def _filled(template: str, keys: dict[str, str], row: Row) -> str:
    cells = {name: _cell(row, key) for name, key in keys.items()}
    if not any(cells.values()):
        return ""
    return _PLACEHOLDER.sub(lambda found: cells[found[1]] if found[1] else found[0][0], template)


def _whole(row: Row) -> str:
    cells = ((key, _cell(row, key)) for key in row)
    return "\n".join(f"{key}: {text}" if len(row) > 1 else text for key, text in cells if text)
