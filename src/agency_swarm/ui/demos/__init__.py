"""Launchers, at the paths that Agency Swarm documents."""
