import ast
import asyncio
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import obliging
from agency_swarm.testing import Provider, Script

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def short(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if CODE.search(p.read_text("utf-8"))], ids=short)
def test_the_code_on_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    with Script({"*": obliging.reply}) as script, asyncio.Runner() as runner:
        for block in CODE.finditer(text):
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(outcome := eval(code, namespace)):
                runner.run(outcome)
    assert script.refusals == []


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_contents_list_every_page():
    listed = re.findall(r"^- \[.*?\]\((.*?)\)", (ROOT / "docs/index.md").read_text("utf-8"), re.M)
    assert {page.name for page in ROOT.glob("docs/*.md")} - set(listed) == {"index.md"}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=short)
def test_an_example_runs_as_a_program(example, tmp_path):
    with Provider({"*": obliging.reply}).serving() as provider:
        finished = subprocess.run(
            [sys.executable, "-W", "error", example],
            env=os.environ
            | dict.fromkeys(("OPENAI_BASE_URL", "LOCAL_URL"), provider.url)
            | {"OPENAI_API_KEY": "none", "DRY_RUN": "1"},
            cwd=tmp_path,
            input="y\n",
            capture_output=True,
            text=True,
        )
    assert (finished.returncode, finished.stderr, provider.refusals) == (0, "", [])
    assert provider.requests
    assert finished.stdout
