"""The terminal and the web app: thin clients of a run's events and of the store."""
