"""A module per contender, with a function for each interface that it has.

Given a workload, each returns an ASGI app, or a function that returns (answer, tokens).
"""
