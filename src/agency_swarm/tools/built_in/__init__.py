"""Ready-made tools. None is sandboxed: each can do whatever the program can."""
