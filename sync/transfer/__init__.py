"""Moving users' data in and out: our own export format, and databases of the original Memobase server."""
