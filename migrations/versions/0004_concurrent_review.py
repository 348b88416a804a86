"""Adds the holder of a claim, skipped disputes, and the flag of a reopening that unfreezes an item's labels."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("unfreezes", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("claims", sa.Column("holder", sa.Text()))
    op.create_table(
        "skips",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("question_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("item_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", "holder", "question_id", "item_id", name="pk_skips"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_skips_project_id"),
    )
