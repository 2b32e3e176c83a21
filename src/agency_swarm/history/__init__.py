"""The stored history format, and the view of it that a provider is sent. No I/O."""
