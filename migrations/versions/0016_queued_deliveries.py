"""Adds the queue of webhook deliveries that arrived while a long write held their project's lock."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "queued_deliveries",
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("received_at", sa.BigInteger, nullable=False),
        sa.Column("nonce", sa.BigInteger, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("is_admin", sa.Boolean, nullable=False),
        sa.Column("actor", sa.Text),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("project_id", "received_at", "nonce", name="pk_queued_deliveries"),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_queued_deliveries_project_id", ondelete="CASCADE"
        ),
    )
