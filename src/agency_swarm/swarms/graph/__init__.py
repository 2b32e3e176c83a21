"""`GraphWorkflow`: members as the nodes of a graph without cycles."""

from .workflow import GraphWorkflow

__all__ = ["GraphWorkflow"]
