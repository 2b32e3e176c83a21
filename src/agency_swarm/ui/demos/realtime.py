"""A page on which to talk to an agency."""

from typing import Any, cast

from agency_swarm.agency import Agency
from agency_swarm.integrations.fastapi import AgencyApp
from agency_swarm.integrations.realtime import RealtimeAgency, run_realtime
from agency_swarm.ui.web.launch import launch
from agency_swarm.ui.web.page import Page


class RealtimeDemoLauncher:
    @staticmethod
    def start(
        agency: Agency | RealtimeAgency,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        open_browser: bool = True,
        return_app: bool = False,
        **options: Any,
    ) -> AgencyApp | None:
        """Serve until stopped, or return the app. `options` are those of `run_realtime`."""
        for name in ("input_audio_format", "output_audio_format"):
            if options.get(name) not in (None, "pcm16", "audio/pcm"):
                raise ValueError(f"The page records and plays only pcm16. Leave {name} out.")
        app = cast(AgencyApp, run_realtime(agency=agency, return_app=True, **options))
        app.add_middleware(Page, "voice.html")
        if return_app:
            return app
        launch(app, host, port, open_browser, authenticated=not app.access.allow_anonymous)
        return None
