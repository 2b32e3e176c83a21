"""What an agent can do besides answering. Each is an `Ability`, switched on by one option."""

from .base import Ability, Outcome, Scene, scene_of
from .conversation import Conversation
from .logs import log_to_files
from .workspace import folder_for, workspace

__all__ = [
    "Ability",
    "Conversation",
    "Outcome",
    "Scene",
    "folder_for",
    "log_to_files",
    "scene_of",
    "workspace",
]
