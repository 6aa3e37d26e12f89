"""Memories and events as Memobase's API presents them."""
