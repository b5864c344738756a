"""DCGM and kube-state-metrics series, read through the Prometheus HTTP API."""
