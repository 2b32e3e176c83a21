"""Lay the results out: the input's columns, then the outcome's."""

import csv
import io
import json
import re
from dataclasses import fields
from typing import Any

from agency_swarm.loading.table import folded

from .messages import as_text
from .work import Job, Outcome

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d[\d.,]*")


def rendered(columns: list[str], jobs: list[Job], separator: str | None) -> bytes:
    """Return CSV, or with no separator JSON Lines."""
    added = _added_columns(columns)
    rows = (
        job.row | {column: getattr(job.outcome, field) for column, field in added.items()}
        for job in jobs
    )
    text = io.StringIO()
    if separator is None:
        text.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    else:
        header = [*columns, *added]
        text.write("\ufeff")  # Without it, Excel reads UTF-8 as the local code page.
        writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerow(map(_inert_cell, header))
        writer.writerows([_inert_cell(row.get(column)) for column in header] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _added_columns(columns: list[str]) -> dict[str, str]:
    """Return a column name for each of the outcome's fields, none of them the input's."""
    taken = set(map(folded, columns))
    added = {field.name: field.name for field in fields(Outcome)}
    while not taken.isdisjoint(added):
        added = {f"result_{column}": field for column, field in added.items()}
    return added


def _inert_cell(value: Any) -> str:
    text = as_text(value)
    is_formula = isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
