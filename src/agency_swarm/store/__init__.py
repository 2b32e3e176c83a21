"""Where threads are kept."""

from .base import Store
from .hooks import PersistenceHooks
from .memory import MemoryStore
from .thread_manager import LoadCallback, SaveCallback, ThreadManager

__all__ = [
    "LoadCallback",
    "MemoryStore",
    "PersistenceHooks",
    "SaveCallback",
    "Store",
    "ThreadManager",
]
