"""Memobase's own API, /api/v1: its transport, and the routes that need only the core."""
