"""The web app's graph as one file, which opens without a server or a network."""

import base64
import hashlib
import html
import json
import re
import webbrowser
from pathlib import Path

from agency_swarm.agency import Agency
from agency_swarm.paths import Location, write_whole

from .page import MEDIA_TYPES, STATIC

_IMPORT = re.compile(r'(?<=from ")\.[^"]+\.js(?=";)')
_FONT = re.compile(r'(?<=url\(")\.[^"]+\.woff2')
_STYLES = ("styles/theme.css", "styles/controls.css", "styles/graph.css")
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="stylesheet" href="{styles}">
<script type="application/json" id="graph">{graph}</script>
<script type="importmap">{imports}</script>
<script type="module" src="{script}"></script>
<body></body>
</html>
"""


def write(agency: Agency, output_file: Location, include_tools: bool, open_browser: bool) -> str:
    modules: dict[str, str] = {}
    script = modules.pop(_inline(STATIC / "graph/picture.js", modules))
    imports = json.dumps({"imports": modules})
    digest = base64.b64encode(hashlib.sha256(imports.encode()).digest()).decode()
    graph = json.dumps(agency.get_agency_graph(include_tools), default=str)
    page = _PAGE.format(
        policy=f"default-src 'none'; script-src data: 'sha256-{digest}'; "
        "style-src data:; font-src data:",
        title=html.escape(agency.name or next(iter(agency.agents))),
        styles=_data_url(".css", "".join(_style(STATIC / name) for name in _STYLES).encode()),
        graph=graph.replace("<", "\\u003c"),
        imports=imports,
        script=script,
    )
    path = Path(output_file).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())
    if open_browser:
        webbrowser.open(path.as_uri())
    return str(path)


def _inline(file: Path, modules: dict[str, str]) -> str:
    """Add a module and those that it imports to an import map, and return its name there."""
    name = file.resolve().relative_to(STATIC.resolve()).as_posix()
    if name not in modules:
        source = _IMPORT.sub(
            lambda m: _inline(file.parent / m[0], modules), file.read_text("utf-8")
        )
        modules[name] = _data_url(".js", source.encode())
    return name


def _style(file: Path) -> str:
    return _FONT.sub(
        lambda m: _data_url(".woff2", (file.parent / m[0]).read_bytes()), file.read_text("utf-8")
    )


def _data_url(suffix: str, content: bytes) -> str:
    return f"data:{MEDIA_TYPES[suffix]};base64,{base64.b64encode(content).decode()}"
