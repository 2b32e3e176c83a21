"""`desk.py` as a server. The user is whoever the header says."""

import os

from desk import agency
from fastapi import Header

from agency_swarm import run_fastapi
from agency_swarm.integrations import ServerLimits


def user(x_user: str = Header()):
    return x_user


app = run_fastapi(
    agency,
    return_app=True,
    user_dependency=user,
    durable_runs=bool(os.environ.get("DESK_DURABLE")),
    limits=ServerLimits(shutdown_seconds=1),
)
