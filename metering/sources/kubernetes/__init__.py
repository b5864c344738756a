"""Pods, nodes, claims and quotas, read from the Kubernetes API."""
