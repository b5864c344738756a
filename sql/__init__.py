"""DuckDB models, their checks, and the session that runs them."""
