"""An import path that programs use."""

from agency_swarm.integrations.fastapi.sign_in import OAuthStateRegistry

__all__ = ["OAuthStateRegistry"]
