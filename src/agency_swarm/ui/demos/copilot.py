"""The web app, under the name that programs import it by."""

from agency_swarm.ui import web


class CopilotDemoLauncher:
    start = staticmethod(web.start)
