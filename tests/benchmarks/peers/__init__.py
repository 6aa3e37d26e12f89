"""Memobase beside mem0 and Hindsight. Run `python -m tests.benchmarks.peers --help`."""
