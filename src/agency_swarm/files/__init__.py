"""Files and URLs from outside."""
