"""The staff console: pages over the same services that the API calls."""
