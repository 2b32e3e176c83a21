"""Build agents and teams from files, and schemas from classes."""

from .loader import AgentLoader
from .signatures import class_init_to_pydantic_model

__all__ = ["AgentLoader", "class_init_to_pydantic_model"]
