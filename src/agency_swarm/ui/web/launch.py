"""Listen, say where, and open the page."""

import contextlib
import socket
import threading
import webbrowser

from agency_swarm.integrations.fastapi import AgencyApp
from agency_swarm.integrations.loopback import listening_host, local_url
from agency_swarm.integrations.serving import Server


def launch(app: AgencyApp, host: str, port: int, open_browser: bool, authenticated: bool) -> None:
    """The port is bound first, so the browser never reaches another program that has it."""
    server = Server(app, None, port, app.access, app.runs, log_level="warning")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((listening_host(host, authenticated), port), family=family)
    except OSError as error:
        raise OSError(
            f"Port {port} on {host} cannot be used: {error}. Choose another port or host."
        ) from error
    url = f"{local_url(host, listener.getsockname()[1])}/"
    print(f"Open {url} in a browser. Ctrl+C stops the server.", flush=True)
    if open_browser:
        # With some browsers, this returns only when they are closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    with listener, contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
