import asyncio
import gc
import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from agency_swarm import (
    Agency,
    Agent,
    IPythonInterpreter,
    LoadFileAttachment,
    PersistentShellTool,
    PresentFiles,
    Runner,
    function_tool,
)
from agency_swarm.testing import Script, call
from serving import app_of, in_process
from support import Talk, solo, until
from tool_support import results_of

# Starts a grandchild, says which, and waits for it.
SLEEP = "sleep 60 & echo $! > pid.tmp; mv pid.tmp pid; wait"
PYTHON_SLEEP = f"import subprocess; subprocess.run({SLEEP!r}, shell=True)"
plain = Talk(streamed=False)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield tmp_path.resolve()
    gc.collect()


def sh(command):
    return call("PersistentShellTool", command=command)


def py(code, **options):
    return call("IPythonInterpreter", code=code, **options)


def ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_the_shell_reports_output_and_keeps_only_its_directory(talk, here):
    (here / "a; b").mkdir()
    commands = ["export X=1; echo out; echo err >&2; exit 3", "cd 'a; b'", "cd .. && true"]
    commands += ["cd nowhere", r"cat; printf '[%s]\377' $X", "rmdir ../a*", "touch stray"]
    first, moved, chained, lost, later, _, gone = await results_of(
        talk, solo(PersistentShellTool), *map(sh, commands)
    )
    assert first == (
        "**Output:**\n```\nout\n```\n\n**Stderr:**\n```\nerr\n```\n\n**Exit Code:** 3\n\n"
        f"**Working Directory:** `{here}`"
    )
    assert moved == chained == f"**Working Directory:** `{here}/a; b`"
    assert "**Exit Code:**" in lost
    assert later == f"**Output:**\n```\n[]\ufffd\n```\n\n{moved}"
    assert "no longer exists" in gone
    assert not (here / "stray").exists()


async def test_a_directory_belongs_to_one_agent_on_one_thread(talk, here):
    a, b = (Agent(name=name, tools=[PersistentShellTool]) for name in "AB")
    agency = Agency(a, b)
    ann, bob = agency.thread("c", user="ann"), agency.thread("c", user="bob")
    await results_of(talk, ann, sh("cd .."))
    for chat, agent, folder in [(ann, a, here.parent), (ann, b, here), (bob, a, here)]:
        (told,) = await results_of(talk, chat, sh("true"), recipient_agent=agent)
        assert told == f"**Working Directory:** `{folder}`"


async def test_under_runner_a_directory_lasts_for_the_run(here):
    agent = Agent(name="A", tools=[PersistentShellTool])
    with Script({"A": [sh("cd .."), sh("true"), "Done.", sh("true"), "Done."]}) as script:
        for _ in range(2):
            await Runner.run(agent, "Go.", context={"mine": 1})
    assert script.requests[2].results[1].endswith(f"`{here.parent}`")
    assert script.requests[4].results[0].endswith(f"`{here}`")


async def test_long_output_keeps_its_start_and_end():
    told = await PersistentShellTool(command="seq 1000000").run()
    assert len(told) < 101_000
    assert all(part in told for part in ("```\n1\n2\n", "characters left out", "\n1000000\n```"))


async def test_a_shell_timeout_kills_all_that_the_command_started(here):
    class Hasty(PersistentShellTool):
        timeout_seconds = 1

    told = await Hasty(command=f"echo begun; {SLEEP}").run()
    assert told.startswith("Error: the command timed out after 1 s")
    assert "begun" in told
    await until(lambda: ended((here / "pid").read_text()))


@pytest.mark.parametrize("asked", [sh(SLEEP), py(PYTHON_SLEEP)], ids=["shell", "kernel"])
async def test_a_cancel_kills_all_that_the_call_started(here, asked):
    agency = solo(PersistentShellTool, IPythonInterpreter)
    with Script({"A": [asked]}):
        turn = asyncio.create_task(agency.get_response("Go."))
        await until((here / "pid").exists)
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
    await until(lambda: ended((here / "pid").read_text()))


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
async def test_no_child_outlives_the_program(here, monkeypatch, ending):
    monkeypatch.setenv("TMPDIR", str(here))
    program = f"""
import asyncio, os, psutil
from agency_swarm import IPythonInterpreter, PersistentShellTool
kernel = IPythonInterpreter(code="import os; os.getpid()")
job = asyncio.run(PersistentShellTool(command="sleep 60 & echo $!").run()).split()[2]
for pid in (job, asyncio.run(kernel.run()).split()[1]):
    print(pid, psutil.Process(int(pid)).status() != "zombie", flush=True)
{ending}
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True)
    job, job_lived, kernel, kernel_lived = done.stdout.split()
    assert (job_lived, kernel_lived, done.stderr) == (b"True", b"True", b"")
    await until(lambda: ended(job) and ended(kernel))


async def test_the_kernel_keeps_variables_and_reports_what_happened(talk, here):
    (here / "it's").mkdir()
    agency = solo(IPythonInterpreter)
    assert await results_of(talk, agency, py("import os; x = 6")) == [
        "The code ran, with no output."
    ]
    both, error, inside, outside, asking = await results_of(
        talk,
        agency,
        *(py("print('hi'); x * 7"), py("x / 0")),
        *(py("print(os.getcwd())", working_dir="it's"), py("print(os.getcwd())"), py("input()")),
    )
    assert both == "Output:\nhi\n\nResult: 42"
    assert error.startswith("Error:")
    assert error.endswith("ZeroDivisionError: division by zero")
    assert (inside, outside) == (f"Output:\n{here}/it's", f"Output:\n{here}")
    assert "StdinNotImplementedError" in asking


def test_a_kernel_belongs_to_its_thread_across_event_loops_and_ends_with_it():
    agency = solo(IPythonInterpreter)

    def run(user, code):
        return asyncio.run(results_of(plain, agency.thread("c", user=user), py(code)))[0]

    pid = run("ann", "import os; secret = 1; os.getpid()").split()[1]
    assert "NameError" in run("bob", "secret")
    assert run("ann", "secret") == "Result: 1"
    agency = None
    gc.collect()
    assert ended(pid)


async def test_a_timeout_or_a_crash_restarts_the_kernel(here, monkeypatch):
    monkeypatch.setenv("PERSISTENT_SHELL_TIMEOUT", "1.5")
    late, fresh, died = await results_of(
        plain,
        solo(IPythonInterpreter),
        py(f"x = 1; print('begun', flush=True); {PYTHON_SLEEP}"),
        *(py("'x' in dir()", timeout=30), py("import os; os._exit(1)", timeout=30)),
    )
    assert late.startswith("Output:\nbegun\n\nError: The code timed out after 1.5 s.")
    assert fresh == "Result: False"
    assert died.startswith("Error: The kernel died.")
    await until(lambda: ended((here / "pid").read_text()))


async def test_an_idle_kernel_ends_and_the_model_is_told():
    class Brief(IPythonInterpreter):
        class ToolConfig:
            kernel_idle_seconds = 0.01

    tool = Brief(code="import os; os.getpid()")
    pid = (await tool.run()).split()[1]
    await until(lambda: ended(pid))
    assert (await tool.run()).startswith("Note: The kernel was restarted")


async def test_a_paused_run_is_json_after_both_tools_ran(here):
    @function_tool(needs_approval=True)
    def pay() -> str:
        return "Paid."

    with Script({"A": [[sh("cd .."), py("x = 1")], call("pay")]}):
        result = await solo(PersistentShellTool, IPythonInterpreter, pay).get_response("Go.")
    state = json.loads(result.to_state().to_string(strict_context=True))
    assert state["context"] == {"shell_cwds": {"A": str(here.parent)}}


async def test_attachments(talk, here):
    for name in ("cup.PNG", "menu.pdf", "notes.txt"):
        (here / name).write_bytes(b"cup")
    paths = ("cup.PNG", "menu.pdf", "notes.txt", "cup.jpg")
    (image,), (pdf,), other, missing = await results_of(
        talk, solo(LoadFileAttachment), *(call("LoadFileAttachment", path=path) for path in paths)
    )
    assert (image["image_url"], pdf["filename"]) == ("data:image/png;base64,Y3Vw", "menu.pdf")
    assert other.startswith("Error: notes.txt is not one of")
    assert missing.startswith("File not found:")
    assert "- cup.PNG\n- menu.pdf" in missing


def test_presented_files_are_moved_and_never_replace_another(here, monkeypatch):
    monkeypatch.setenv("MNT_DIR", str(here / "mnt"))
    monkeypatch.setenv("FILE_PREVIEW_MAX_BYTES", "5")
    for name, text in {"a/r.txt": "a", "b/r.txt": "b", "big/r.txt": "too big"}.items():
        (here / name).parent.mkdir()
        (here / name).write_text(text)

    result = PresentFiles(files=["a/r.txt", "b/r.txt", "big/r.txt", "gone", "a"]).run()

    shown = {"name": "r.txt", "mime_type": "text/plain", "size_bytes": 1}
    assert result["files"] == [shown | {"path": f"{here}/mnt/{f}/r.txt"} for f in "ab"]
    assert [error.partition(":")[0] for error in result["errors"]] == ["big/r.txt", "gone", "a"]
    assert not (here / "a/r.txt").exists()

    (here / "a/r.txt").write_text("new")
    assert "exists" in PresentFiles(files=["a/r.txt"], overwrite=False).run()["errors"][0]
    assert (here / "mnt/a/r.txt").read_text() == "a"
    assert PresentFiles(files=["a/r.txt", "mnt/b/r.txt"]).run()["errors"] == []
    assert [(here / "mnt" / f / "r.txt").read_text() for f in "ab"] == ["new", "b"]


PRINT_VARIABLES = "echo $OPENAI_API_KEY:$DATABASE_URL:$TZ:$SHOP_ID"
PRINT_CALLS = {
    PersistentShellTool: {"command": PRINT_VARIABLES},
    IPythonInterpreter: {"code": f"import subprocess; subprocess.getoutput({PRINT_VARIABLES!r})"},
}


@pytest.fixture
def secret_variables(monkeypatch):
    for name, value in {"OPENAI_API_KEY": "sk-1", "DATABASE_URL": "pg", "TZ": "UTC"}.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("tool", PRINT_CALLS)
async def test_child_process_gets_only_allowlisted_and_configured_variables(tool, secret_variables):
    class Configured(tool):
        """Run it."""

        class ToolConfig:
            env = {"SHOP_ID": "7"}  # noqa: RUF012

    calls = [call(each.__name__, **PRINT_CALLS[tool]) for each in (tool, Configured)]
    default_result, configured_result = await results_of(plain, solo(tool, Configured), *calls)
    assert "::UTC:" in default_result and "UTC:7" not in default_result
    assert "::UTC:7" in configured_result


async def test_run_bash_gets_only_allowlisted_variables(secret_variables):
    agency = solo(max_loops="auto", selected_tools=["run_bash"])
    step = {"step_id": "a", "description": "Print the variables.", "dependencies": []}
    results = await results_of(
        plain,
        agency,
        call("create_plan", task_description="Work.", steps=[step]),
        call("run_bash", command=PRINT_VARIABLES),
        call("subtask_done", task_id="a", summary="Printed.", success=True),
    )
    assert "::UTC:" in results[1]


@pytest.fixture
def mount_root(here, monkeypatch):
    monkeypatch.setenv("MNT_DIR", str(here / "mnt"))
    return here / "mnt"


def write_and_present(request):
    if request.results:
        return "Done."
    Path("report.txt").write_text(request.message)
    return call("PresentFiles", files=["report.txt"])


def read_reports(mount_root):
    return sorted(path.read_text() for path in mount_root.rglob("report.txt"))


async def test_each_user_presents_to_a_separate_directory(talk, mount_root):
    agency, users = solo(PresentFiles), ["ann", "Ann", "../ann", "ann/"]
    with Script({"A": write_and_present}):
        await talk(agency.thread("earlier", user="ann"), "replaced")
        for user in users:
            await talk(agency.thread("t", user=user), user)
        await talk(agency.thread("a"), "context", context_override={"user_id": 7})
        await talk(agency.thread("b"), "no user")
    assert read_reports(mount_root) == sorted([*users, "context", "no user"])
    assert (mount_root / "report.txt").read_text() == "no user"


async def test_served_runs_without_a_user_present_to_separate_directories(mount_root):
    with Script({"A": write_and_present}):
        async with in_process(app_of({"desk": solo(PresentFiles)})) as client:
            for message in ("first", "second"):
                await client.post("/desk/get_response", json={"message": message})
    assert read_reports(mount_root) == ["first", "second"]


async def test_callers_who_name_one_user_present_to_separate_directories(mount_root):
    app = app_of({"desk": solo(PresentFiles)}, auth=lambda token, _: {"sub": token})
    with Script({"A": write_and_present}):
        async with in_process(app) as client:
            for caller in ("first", "second"):
                body = {"message": caller, "user_context": {"user_id": "ann"}}
                headers = {"Authorization": f"Bearer {caller}"}
                await client.post("/desk/get_response", json=body, headers=headers)
    assert read_reports(mount_root) == ["first", "second"]


async def test_presented_files_of_another_user_are_refused(here, mount_root):
    agency = solo(PresentFiles, LoadFileAttachment)
    (here / "scan.pdf").write_bytes(b"%PDF-1.4")
    await results_of(plain, agency.thread("t", "ann"), call("PresentFiles", files=["scan.pdf"]))
    [path] = mount_root.rglob("scan.pdf")
    calls = [
        call("PresentFiles", files=[str(path)]),
        call("LoadFileAttachment", path=str(path)),
        call("LoadFileAttachment", path=str(mount_root / "users")),
    ]
    refusal = "outside this user's directory"
    other_results = await results_of(plain, agency.thread("t", "bob"), *calls)
    own_results = await results_of(plain, agency.thread("u", "ann"), *calls)
    assert [refusal in str(result) for result in other_results] == [True, True, True]
    assert [refusal in str(result) for result in own_results] == [False, False, True]
    assert path.exists()


async def test_relative_paths_start_at_the_shell_directory(here, mount_root):
    (here / "work").mkdir()
    (here / "report.txt").write_text("unrelated")
    *_, listing, _ = await results_of(
        plain,
        solo(PersistentShellTool, PresentFiles, LoadFileAttachment),
        sh("cd work"),
        sh("printf expected > report.txt"),
        call("LoadFileAttachment", path="missing.png"),
        call("PresentFiles", files=["report.txt"]),
    )
    assert f"{here / 'work'} holds" in listing
    assert read_reports(mount_root) == ["expected"]
