"""The HTTP API and the portal."""
