"""Several days may share a file, so a path no longer names one entry."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    # SQLite cannot change a primary key, so the table is made again.
    texts = ("path", "table_name", "cluster", "sha256", "inputs")
    numbers = ("from_at", "to_at", "row_count", "size_bytes")
    op.rename_table("files", "unshared_files")
    op.create_table(
        "files",
        *(sa.Column(name, sa.String, nullable=False) for name in texts),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("shared_sha256", sa.String, nullable=False, server_default=""),
        sa.Column("first_row", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("retired_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("path", "from_at", name="files_by_path_and_start"),
    )
    columns = ", ".join((*texts, *numbers, "retired_at"))
    op.execute(f"insert into files ({columns}) select {columns} from unshared_files")
    op.drop_table("unshared_files")
