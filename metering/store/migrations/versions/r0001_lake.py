"""Files, collected spans and the store's properties."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    properties = op.create_table(
        "properties",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("value", sa.String, nullable=False),
    )
    op.bulk_insert(
        properties, [{"key": "format_version", "value": "1"}, {"key": "generation", "value": "0"}]
    )
    op.create_table(
        "files",
        sa.Column("path", sa.String, primary_key=True),
        sa.Column("table_name", sa.String, nullable=False),
        sa.Column("cluster", sa.String, nullable=False),
        sa.Column("from_at", sa.BigInteger, nullable=False),
        sa.Column("to_at", sa.BigInteger, nullable=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.String, nullable=False),
        sa.Column("inputs", sa.String, nullable=False),
        sa.Column("retired_at", sa.BigInteger),
    )
    op.create_table(
        "spans",
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("cluster", sa.String, primary_key=True),
        sa.Column("has_data", sa.Boolean, primary_key=True),
        sa.Column("from_at", sa.BigInteger, primary_key=True),
        sa.Column("to_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "source_runs",
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("succeeded_at", sa.BigInteger),
        sa.Column("failed_at", sa.BigInteger),
        sa.Column("failure", sa.String),
        sa.Column("failure_count", sa.BigInteger, nullable=False),
        sa.Column("dropped_readings", sa.BigInteger, nullable=False),
    )
