"""Invoices and what they were issued from."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "frozen_terms",
        sa.Column("sha256", sa.String, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "closes",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("period", sa.String, nullable=False),
        sa.Column("terms", sa.String, nullable=False),
        sa.Column("evidence", sa.String, nullable=False),
        sa.Column("is_of_all", sa.Boolean, nullable=False),
        sa.Column("skipped", sa.Text, nullable=False),
        sa.Column("holdings", sa.String, nullable=False),
    )
    op.create_table(
        "closed_months",
        sa.Column("tenant", sa.String, primary_key=True),
        sa.Column("period", sa.String, primary_key=True),
        sa.Column("from_at", sa.BigInteger, nullable=False),
        sa.Column("to_at", sa.BigInteger, nullable=False),
        sa.Column("close_id", sa.BigInteger, nullable=False),
        sa.Column("terms", sa.String, nullable=False),
        sa.Column("invoice", sa.String),
        sa.Column("holdings", sa.String, nullable=False),
    )
    op.create_table(
        "ratings",
        sa.Column("period", sa.String, primary_key=True),
        sa.Column("tenant", sa.String, primary_key=True),
        sa.Column("close_id", sa.BigInteger, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "invoices",
        sa.Column("number", sa.String, primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False, unique=True),
        sa.Column("series", sa.String, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("tenant", sa.String, nullable=False, index=True),
        sa.Column("period", sa.String, nullable=False, index=True),
        sa.Column("close_id", sa.BigInteger),
        sa.Column("document", sa.Text, nullable=False),
        sa.UniqueConstraint("series", "sequence"),
    )
    op.create_table(
        "manual_charges",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("amount", sa.String, nullable=False),
        sa.Column("currency", sa.String, nullable=False),
        sa.Column("invoice", sa.String),
    )
    op.create_table(
        "audit_log",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("tenant", sa.String),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("amount", sa.String),
        sa.Column("currency", sa.String),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("detail", sa.Text),
        sa.Column("sha256", sa.String),
    )
