"""The SDK's LiteLLM model, apart from its other names because it takes seconds to import."""

from agents.extensions.models.litellm_model import LitellmModel

__all__ = ["LitellmModel"]
