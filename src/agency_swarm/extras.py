"""Optional dependencies, and how to install them."""

import json
import shlex
from importlib.util import find_spec

_MODULES = {
    "a2a": "a2a",
    "durable": "dbos",
    "graphviz": "graphviz",
    "postgres": "psycopg",
    "jupyter": "ipykernel",
    "litellm": "litellm",
    "local": "gguf",
}


def has_extra(extra: str) -> bool:
    return find_spec(_MODULES[extra]) is not None


def require_extra(extra: str, feature: str) -> None:
    if not has_extra(extra):
        command = shlex.join(["pip", "install", *requirement(extra)])
        raise ImportError(f"{feature} needs the {extra!r} extra. Run: {command}")


def requirement(extra: str | None = None) -> list[str]:
    """Return pip's arguments for this package, from wherever it was installed.

    The name alone would not do: on PyPI it is another project's.
    """
    from importlib.metadata import distribution
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    installed, extras = distribution("agency-swarm"), f"[{extra}]" if extra else ""
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        return [f"agency-swarm{extras}=={installed.version}"]
    if origin.get("dir_info", {}).get("editable"):
        return ["-e", url2pathname(urlsplit(str(url)).path) + extras]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return [f"agency-swarm{extras} @ {url}"]
