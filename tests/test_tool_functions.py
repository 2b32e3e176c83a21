import base64
import subprocess
import sys
import threading

import pytest
from agents import ToolTimeoutError
from pydantic import Field, field_validator

from agency_swarm import BaseTool, RunContextWrapper, ToolFactory, function_tool
from agency_swarm.testing import call
from agency_swarm.tools import utils
from support import outline, solo, until
from tool_support import by_hand, results_of


async def test_plain_functions_and_methods_are_tools(talk):
    def whose(ctx: RunContextWrapper, cups: int) -> str:
        """Say who is serving."""
        return f"{ctx.context.current_agent_name} serves {cups}"

    class Till:
        async def total(self, prices: dict[str, int]) -> int:
            return sum(prices.values())

    calls = call("whose", cups=2), call("total", prices={"a": 1, "b": 2})
    assert await results_of(talk, solo(whose, Till().total), *calls) == ["A serves 2", "3"]
    with pytest.raises(TypeError, match="def"):
        solo(lambda: 1)


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


async def test_a_sync_tool_times_out_and_the_model_is_told_it_may_go_on(talk, release):
    @function_tool(timeout=0.05)
    def brew() -> str:
        return str(release.wait())

    class Steep(BaseTool):
        """Steep."""

        class ToolConfig:
            timeout = 0.05

        def run(self):
            return release.wait()

    @function_tool(timeout=30)
    def pour(ctx: RunContextWrapper, cups: int) -> str:
        """Pour.

        Args:
            cups: How many.
        """
        return f"{ctx.context.current_agent_name} {10 // cups}"

    calls = call("brew"), call("Steep"), call("pour", cups=5), call("pour", cups=0)
    *late, poured, failed = await results_of(talk, solo(brew, Steep, pour), *calls)

    assert all("timed out after 0.05" in text and "may still take effect" in text for text in late)
    assert (poured, failed) == ("A 2", "An error occurred while running the tool.")
    assert pour.params_json_schema["properties"]["cups"]["description"] == "How many."


async def test_a_result_that_comes_after_its_timeout_ended_the_run_is_kept(talk, release):
    @function_tool(timeout=0.05, timeout_behavior="raise_exception")
    def refund() -> str:
        release.wait()
        return "Refunded."

    agency = solo(refund)
    with pytest.raises(ToolTimeoutError):
        await results_of(talk, agency, call("refund"))
    release.set()
    await until(lambda: "output: Refunded." in outline(agency.thread_manager.get_all_messages()))


def test_a_tool_that_hangs_does_not_hold_up_the_exit_and_nothing_loads_unasked():
    program = """
import sys, threading
from agency_swarm import Agent, function_tool
print({"jsonschema", "jupyter_client", "yaml", "agency_swarm.tools.outputs"} & set(sys.modules))
from agency_swarm.testing import Script, call

@function_tool(timeout=0.05)
def hang() -> None:
    threading.Event().wait()

with Script({"A": [call("hang"), "Done."]}):
    print(Agent(name="A", tools=[hang]).run("Go."))
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True)
    assert (done.stdout.split(), done.stderr) == ([b"set()", b"Done."], b"")


class Tree(BaseTool):
    """Count nodes."""

    name: str = Field(min_length=1)
    children: list[Tree] = Field(default_factory=list)

    @field_validator("name")
    @classmethod
    def no_weeds(cls, name):
        if name == "weed":
            raise ValueError("No weeds.")
        return name

    def run(self):
        return 1 + sum(child.run() for child in self.children)


async def test_a_class_shows_an_object_schema_and_explains_bad_arguments():
    parameters = Tree.openai_schema["parameters"]
    assert (parameters["type"], parameters["additionalProperties"]) == ("object", False)
    tool = ToolFactory.adapt_base_tool(Tree)
    assert await by_hand(tool, name="a", children=[{"name": "b"}]) == 2
    assert (await by_hand(tool, name="weed")).endswith("Error: No weeds.")
    both = await by_hand(tool, children=3)
    assert both.endswith("name: Field required; children: Input should be a valid array")


async def test_images_and_pdfs_reach_the_model(talk, tmp_path):
    (tmp_path / "cup.WEBP").write_bytes(b"cup")
    (tmp_path / "menu.pdf").write_bytes(b"%PDF-")

    def show():
        return [
            utils.tool_output_image_from_path(tmp_path / "cup.WEBP", detail="low"),
            utils.tool_output_image_from_file_id("file-1"),
            utils.tool_output_file_from_path(str(tmp_path / "menu.pdf"), filename="teas.pdf"),
            utils.tool_output_file_from_file_id("file-2"),
        ]

    pdf = f"data:application/pdf;base64,{base64.b64encode(b'%PDF-').decode()}"
    (parts,) = await results_of(talk, solo(show), call("show"))
    assert parts == [
        {"type": "input_image", "image_url": "data:image/webp;base64,Y3Vw", "detail": "low"},
        {"type": "input_image", "file_id": "file-1", "detail": "auto"},
        {"type": "input_file", "file_data": pdf, "filename": "teas.pdf"},
        {"type": "input_file", "file_id": "file-2"},
    ]
    with pytest.raises(ValueError, match="MIME"):
        utils.tool_output_image_from_path(tmp_path / "menu.pdf")
    for filename in (None, "cup.pdf"):
        with pytest.raises(ValueError, match="PDF"):
            utils.tool_output_file_from_path(tmp_path / "cup.WEBP", filename=filename)
