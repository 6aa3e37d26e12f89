"""The services of Memobase's API that need the buffer."""
