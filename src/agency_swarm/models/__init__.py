"""Choosing a model, and talking to it."""
