"""The lean Chat Completions model."""

from .backends import ClientBackend, HTTPBackend, LitellmBackend
from .model import ChatModel

__all__ = ["ChatModel", "ClientBackend", "HTTPBackend", "LitellmBackend"]
