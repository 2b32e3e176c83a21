"""Threads, runs and recorded replies in SQLite or PostgreSQL."""

from .replies import SQLReplyStore
from .store import SQLStore, open_store

__all__ = ["SQLReplyStore", "SQLStore", "open_store"]
