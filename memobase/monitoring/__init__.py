"""The state of the whole service, for Prometheus and for `memobase doctor`."""
