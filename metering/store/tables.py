"""The catalog's tables for the lake. Other packages add theirs to the same `metadata`."""

from sqlalchemy import BigInteger, Boolean, Column, MetaData, String, Table

metadata = MetaData()

properties = Table(
    "properties",
    metadata,
    Column("key", String, primary_key=True),
    Column("value", String, nullable=False),
)

files = Table(
    "files",
    metadata,
    Column("path", String, primary_key=True),
    Column("table_name", String, nullable=False),
    Column("cluster", String, nullable=False),
    Column("from_at", BigInteger, nullable=False),
    Column("to_at", BigInteger, nullable=False),
    Column("row_count", BigInteger, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
    Column("sha256", String, nullable=False),
    Column("inputs", String, nullable=False),
    Column("retired_at", BigInteger),
)

spans = Table(
    "spans",
    metadata,
    Column("source", String, primary_key=True),
    Column("cluster", String, primary_key=True),
    Column("has_data", Boolean, primary_key=True),
    Column("from_at", BigInteger, primary_key=True),
    Column("to_at", BigInteger, nullable=False),
)

source_runs = Table(
    "source_runs",
    metadata,
    Column("source", String, primary_key=True),
    Column("succeeded_at", BigInteger),
    Column("failed_at", BigInteger),
    Column("failure", String),
    Column("failure_count", BigInteger, nullable=False),
    Column("dropped_readings", BigInteger, nullable=False),
)
