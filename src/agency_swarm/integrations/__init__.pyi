from .fastapi import run_fastapi as run_fastapi
from .fastapi.bearer import BearerUser as BearerUser
from .limits import ServerLimits as ServerLimits
from .mcp_server import MCPDeployer as MCPDeployer, run_mcp as run_mcp
from .realtime import run_realtime as run_realtime
