"""Adds project settings, alert targets' names, alerts' attempt details, and the record of submitted forms."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("projects", sa.Column("timezone", sa.Text(), nullable=False, server_default="UTC"))
    op.add_column("projects", sa.Column("media_origins", sa.JSON(none_as_null=True)))
    op.add_column("alert_targets", sa.Column("name", sa.Text()))
    op.add_column("alerts", sa.Column("attempted_at", sa.BigInteger()))
    op.add_column("alerts", sa.Column("error_parts", sa.JSON(none_as_null=True)))
    op.execute(
        "UPDATE alerts SET attempted_at = COALESCE(delivered_at, created_at) "
        "WHERE delivered_at IS NOT NULL OR error IS NOT NULL"
    )
    op.create_table(
        "form_submissions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("location", sa.Text()),
        sa.PrimaryKeyConstraint("key", name="pk_form_submissions"),
    )
