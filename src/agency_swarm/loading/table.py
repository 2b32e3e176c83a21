"""Read the rows of a CSV or JSON Lines file, as people save them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from agency_swarm.files.documents import read_text

Row = dict[str, Any]
Named = Sequence[Sequence[str]]
"""Columns, each as the names that it may go by."""

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 200
_CODE_FENCE = re.compile(r"```\w*([\r\n].*[\r\n])```\s*", re.DOTALL)
_EXCEL_HINT = re.compile(r"\Asep=(.)(?=[\r\n])", re.IGNORECASE)


@dataclass
class Table:
    columns: list[str]
    rows: list[Row]
    line_numbers: list[int]
    separator: str = ","


class _Line(NamedTuple):
    number: int
    cells: list[str]
    """Without the empty ones at the end."""
    padded_width: int


def folded(column: str) -> str:
    return column.strip().casefold()


def is_json_lines(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".jsonl", ".ndjson"):
        raise ValueError(f"{path.name} is not CSV or JSON Lines. Use a .csv, .tsv or .jsonl file.")
    return suffix in (".jsonl", ".ndjson")


def read_table(path: Path, named: Named, encoding: str | None, example: str) -> Table:
    """`named` are columns that the user expects, which tell the header from a title."""
    as_json, text = is_json_lines(path), read_text(path, encoding, example)
    try:
        table = _from_json_lines(text) if as_json else _from_csv(text, named)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if not table.rows:
        raise ValueError(f"{path} has no rows. In CSV, the first row names the columns.")
    return table


def _from_json_lines(text: str) -> Table:
    rows: dict[int, Row] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            row = None
        if not isinstance(row, dict):
            raise ValueError(f'Line {number} is not a JSON object. Write one {{"a": 1}} per line.')
        rows[number] = cast(Row, row)
    columns = dict.fromkeys(key for row in rows.values() for key in row)
    return Table(list(columns), list(rows.values()), list(rows))


def _from_csv(text: str, named: Named) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if fenced := _CODE_FENCE.fullmatch(text):
        text = fenced[1]
    hint = _EXCEL_HINT.match(text)
    text = _EXCEL_HINT.sub("", text)
    separator = hint[1] if hint else max(_SEPARATORS, key=lambda each: _fit(text, each, named))
    lines = list(_lines(text, separator, strict=True))
    if not lines:
        return Table([], [], [])
    start = _header_at(lines[:_SAMPLE_ROWS], named)
    if not named and _may_be_title_or_header(lines, start):
        raise ValueError(
            f"Line {lines[0].number} could be a title or the header. "
            "Name a column with --column or --template, or remove the title."
        )
    columns = _distinct(lines[start].cells)
    rows: list[Row] = []
    for number, cells, _ in lines[start + 1 :]:
        if len(cells) > len(columns):
            raise ValueError(
                f"Line {number} has {len(cells)} cells, and the header on line "
                f"{lines[start].number} has {len(columns)}. Name every column, and put "
                f"text that holds {separator!r} in double quotes."
            )
        rows.append(dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False)))
    numbers = [line.number for line in lines[start + 1 :]]
    return Table(columns, rows, numbers, separator if len(columns) > 1 else ",")


def _lines(text: str, separator: str, *, strict: bool) -> Iterator[_Line]:
    """Yield the rows that hold anything."""
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            width = len(cells)
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield _Line(number, cells, width)
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row on line {number} has a stray double quote ({error}). "
            'Quote the whole cell, and write "" for a quote inside it.'
        ) from error


def _fit(text: str, separator: str, named: Named) -> tuple[bool, bool, float]:
    """Rank a separator: it shows the named columns, it splits the header, the rows agree."""
    sample = list(islice(_lines(text, separator, strict=False), _SAMPLE_ROWS))
    if not sample:
        return True, True, 1
    start = _header_at(sample, named)
    header = sample[start]
    agreeing = sum(line.padded_width == header.padded_width for line in sample[start:])
    return _has(header, named), len(header.cells) > 1, agreeing / len(sample)


def _has(line: _Line, named: Named) -> bool:
    cells = set(map(folded, line.cells))
    return all(cells.intersection(map(folded, names)) for names in named)


def _header_at(sample: list[_Line], named: Named) -> int:
    """Find the first row with the named columns, or else the first that is not a title."""
    widths = Counter(len(line.cells) for line in sample)
    usual = max(widths, key=lambda width: (widths[width], width))
    if named and (found := [index for index, line in enumerate(sample) if _has(line, named)]):
        # A title may be a column's name too.
        return next((index for index in found if len(sample[index].cells) >= usual), found[0])
    for index, (line, following) in enumerate(pairwise(sample)):
        set_apart = following.number > line.number + 1 or line.padded_width > len(line.cells)
        if len(line.cells) >= usual or (len(line.cells) > 1 and not set_apart):
            return index
    return len(sample) - 1


def _may_be_title_or_header(lines: list[_Line], start: int) -> bool:
    """A lone cell heads either a list of texts, which may hold separators, or a titled table."""
    if len(lines) < 2 or lines[0].padded_width > 1:
        return False
    if start:
        return lines[start].number == lines[0].number + start
    return lines[1].number > lines[0].number + 1


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, str] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column_{position}"
        while folded(name) in names:
            name = f"{name}_{position}"
        names[folded(name)] = name
    return list(names.values())
