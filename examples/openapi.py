"""An agent uses a web API, knowing only its OpenAPI document."""

import socket
import threading

import uvicorn
from fastapi import FastAPI, HTTPException

from agency_swarm import Agent, ToolFactory

listener = socket.create_server(("127.0.0.1", 0))
app = FastAPI(servers=[{"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}])


@app.get("/orders/{number}", operation_id="get_order")
async def get_order(number: int):
    """Find an order."""
    if number != 7:
        raise HTTPException(404, "There is no such order.")
    return {"number": number, "place": "Leeds"}


server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
serving = threading.Thread(target=server.run, args=([listener],))
serving.start()
try:
    support = Agent(name="Support", tools=ToolFactory.from_openapi_schema(app.openapi()))
    print(support.run("Where is order 7?"))
finally:
    server.should_exit = True
    serving.join()
