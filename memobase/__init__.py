"""Memobase: a memory service for AI assistants and agents."""
