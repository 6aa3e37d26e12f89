"""The `memobase` command: `serve`, and the management commands that span apps."""
