"""Adds the marker of a staged write, and hides its labels from ``current_labels``. Only SQLite stages writes."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

ALL_LABELS = "FROM labels WHERE is_current"
PUBLISHED_LABELS = f"""{ALL_LABELS} AND NOT EXISTS (
        SELECT 1 FROM staged_writes s WHERE s.project_id = labels.project_id AND s."position" <= labels."position"
    )"""


def upgrade() -> None:
    op.create_table(
        "staged_writes",
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("item_id", sa.Integer, nullable=False),
        sa.Column("annotator_id", sa.Integer, nullable=False),
        sa.Column("unchanged_row_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("project_id", name="pk_staged_writes"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_staged_writes_project_id"),
        sqlite_with_rowid=False,
    )
    db = op.get_bind()
    if db.dialect.name == "sqlite" and "current_labels" in sa.inspect(db).get_view_names():
        definition = sa.inspect(db).get_view_definition("current_labels")
        op.execute("DROP VIEW current_labels")
        op.execute(definition.replace(ALL_LABELS, PUBLISHED_LABELS))
