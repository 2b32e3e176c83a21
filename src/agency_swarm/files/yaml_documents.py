"""Parse YAML, and Markdown with front matter."""

import re
from typing import Any, ClassVar, cast

import yaml

from .yaml_limits import check_yaml_limits

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(\n.*?|)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_PROSE_WITH_COLON = re.compile(r"""^([\w-]+): +([^\s"'\[{|>&*].*: .*)$""", re.MULTILINE)


class Yaml12(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # pyright: ignore[reportGeneralTypeIssues, reportUntypedBaseClass]
    """In YAML 1.2, `no`, `on`, `010` and `2024-01-01` are not what PyYAML thinks."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"))
            for tag, pattern in {
                "null": "~|null|Null|NULL|",
                "bool": "true|True|TRUE|false|False|FALSE",
                "int": "[-+]?(?:0|[1-9][0-9]*)",
                "float": r"[-+]?(?:[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
                "merge": "<<",
            }.items()
        ]
    }


class _DistinctKeys(Yaml12):
    """PyYAML lets a repeated key win, so a forgotten dash would merge two entries."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set[str]()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        return cast(Any, super()).construct_mapping(node, deep)


def _as_written(kind: type) -> Any:
    """Return a constructor of numbers that as text are what the file has: 1.10, and not 1.1."""

    class Written(kind):  # pyright: ignore[reportUntypedBaseClass]
        text = ""

        def __str__(self) -> str:
            return self.text

    def construct(_: object, node: Any) -> object:
        if str(plain := kind(node.value)) == node.value:
            return plain
        number: Any = cast(Any, Written)(plain)
        number.text = node.value
        return number

    return construct


for _kind in (int, float):
    cast(Any, _DistinctKeys).add_constructor(
        f"tag:yaml.org,2002:{_kind.__name__}", _as_written(_kind)
    )


def load_yaml(text: str | bytes, loader: Any = Yaml12) -> Any:
    """Raise ValueError if `text` exceeds the limits, and YAMLError if it is invalid."""
    check_yaml_limits(text, loader)
    return yaml.load(text, loader)


def parse_yaml(text: str) -> Any:
    try:
        return load_yaml(text, _DistinctKeys)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise ValueError(f"The YAML is broken{line}: {problem}.") from error
    except yaml.YAMLError as error:
        raise ValueError(f"This is not YAML: {error}") from error


def front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the fields between the two `---` lines, and the text after them."""
    text = re.sub("\r\n?", "\n", text)
    if not (found := _FRONT_MATTER.match(text)):
        raise ValueError("It has no front matter. Begin with ---, the fields, and --- again.")
    # Other tools accept `description: Use when: ...`, so published files hold it.
    quoted = _PROSE_WITH_COLON.sub(lambda m: f"{m[1]}: {_quoted(m[2])}", found[1])
    fields: Any = parse_yaml(quoted) or {}
    if not isinstance(fields, dict):
        raise ValueError("Its front matter must be lines such as `name: Writer`.")
    return cast(dict[str, Any], fields), text[found.end() :].strip()


def _quoted(value: str) -> str:
    in_comment = ": " not in value.partition(" #")[0]
    return value if in_comment else "'{}'".format(value.rstrip().replace("'", "''"))
