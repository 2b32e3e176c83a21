"""Print how one server process holds many slow streams."""

import argparse
import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time

import httpx2
import psutil

import crowd
from entrants import HERE, NO_TELEMETRY, OURS


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def serving(python, provider_url):
    """Give a server's process and a client for it."""
    port = free_port()
    settings = {"OPENAI_BASE_URL": provider_url, "OPENAI_API_KEY": "none", "APP_TOKEN": ""}
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
        psutil.Popen(
            [
                python,
                "-m",
                "agency_swarm",
                "serve",
                f"{HERE}/served_app.py:agency",
                f"--port={port}",
            ],
            cwd=folder,
            env=os.environ | settings | NO_TELEMETRY,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        try:
            while not is_up(client):
                if process.poll() is not None:
                    raise SystemExit(f"The server of {python} did not start.")
                time.sleep(0.2)
            yield process, client
        finally:
            process.terminate()


def is_up(client):
    try:
        return client.get("/agency/get_metadata").is_success
    except httpx2.ConnectError:
        return False


async def print_crowds(python, streams):
    print(
        f"\n| {streams:,} streams | Open at once | Peak MB | Added ms to first token, p50 | p99 |"
    )
    print("|-|-|-|-|-|")
    for name, ramp in (("Arriving over 30 s", 30), ("Arriving together", 0)):
        async with crowd.SlowProvider().serving() as provider:
            with serving(python, provider.url) as (process, client):
                url = str(client.base_url.join("/agency/get_response_stream"))
                added, peak = await crowd.measure(url, provider, process, streams, ramp)
        cuts = statistics.quantiles(added, n=100)
        print(
            f"| {name} | {provider.most_open:,} | {peak:.0f} | {cuts[49]:,.0f} | {cuts[98]:,.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    options = parser.parse_args()
    asyncio.run(print_crowds(OURS.install(), options.streams))
