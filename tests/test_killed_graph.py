"""A graph's process is killed half way, and another finishes it."""

import asyncio
import contextlib
import os
import subprocess
import sys

import pytest

from agency_swarm import Agency
from agency_swarm.store.sql import open_store
from agency_swarm.testing import Provider, call
from programs import graph as program


@pytest.mark.parametrize("kept_by", ["worker", "checkpoint_dir"])
async def test_no_finished_node_is_repeated(kept_by, tmp_path):
    def model(request):
        return "ok" if request.results or "wait" in request.message else call("pay")

    def start(*arguments):
        environment = os.environ | {"URL": provider.url, "LEASE_SECONDS": "2"}
        process = subprocess.Popen([sys.executable, *arguments], env=environment, cwd=tmp_path)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def done():
        return log.read_text().split() if (log := tmp_path / "done").exists() else []

    async def kill_half_way(process):
        while "wait" not in done():
            await asyncio.sleep(0.01)
        process.kill()
        process.wait()
        (tmp_path / "hold").unlink()

    (tmp_path / "hold").touch()
    (tmp_path / "saved").mkdir()
    file = "runs.db" if kept_by == "worker" else "saved/checkpoints.db"
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Provider({"*": model}).serving())
        stack.callback(open_store(url := f"sqlite:///{tmp_path / file}").database.close)
        graph = program.build(provider.url, tmp_path, checkpoint_dir=tmp_path / "saved")
        if kept_by == "worker":
            handle = await Agency(graph, store=url).thread("t").submit("Go")
            worker = ("-m", "agency_swarm", "worker", f"{program.__file__}:agency")
            await kill_half_way(start(*worker))
            start(*worker)
            outputs = (await handle.result()).final_output
        else:
            await kill_half_way(start(program.__file__))
            outputs = await graph.arun("Go")

    assert outputs == {"A": "ok", "publish": "published ok", "wait": "published ok", "B": "ok"}
    assert (done(), len(provider.requests)) == (["pay", "publish", "wait", "wait"], 3)
