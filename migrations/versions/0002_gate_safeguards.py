"""Records whether an annotator's kind was declared, and turns the safeguards on in every stored policy."""

import secrets
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# Version 1 of `default` as 0.1.0 defined it in code. As a row, it keeps its meaning when the defaults change.
FORMER_DEFAULT_POLICY = {
    "name": "default",
    "rules": [
        {
            "metric": "krippendorff_alpha",
            "min": 0.667,
            "compare": "low",
            "weights": None,
            "question": None,
            "blocking": True,
            "per": None,
            "only": None,
        }
    ],
    "min_items": 30,
    "fresh_only": True,
    "confidence": 0.95,
    "min_overlap": None,
    "max_unresolved": None,
    "complete_feed": False,
    "numeric_final": "majority",
    "version": 1,
    "position": 1,
}
SAFEGUARD_SETTINGS = {"safeguards": True, "waivers": [], "complete_feed": True}
NEW_DEFAULT_SETTINGS = {"confidence": None, "numeric_final": "median"}

commits = sa.table("commits", *map(sa.column, ("project_id", "position", "stamp", "committed_at")))
policies = sa.table(
    "policies", *map(sa.column, ("project_id", "name", "version", "position")), sa.column("settings", sa.JSON)
)


def upgrade() -> None:
    op.add_column(
        "annotator_details", sa.Column("kind_declared", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE annotator_details SET kind_declared = true WHERE kind = 'model'")
    db = op.get_bind()
    for project_id in db.scalars(sa.text("SELECT id FROM projects ORDER BY id")).all():
        upgrade_policies(db, project_id)


def upgrade_policies(db: sa.Connection, project_id: int) -> None:
    """Append the next version of each policy, one commit each, so that earlier positions keep their verdicts."""
    query = sa.select(policies.c.settings).where(policies.c.project_id == project_id).order_by(policies.c.position)
    latest = {"default": FORMER_DEFAULT_POLICY | NEW_DEFAULT_SETTINGS}
    latest |= {document["name"]: document for document in db.scalars(query)}
    insert_policy(db, project_id, FORMER_DEFAULT_POLICY)

    head = sa.select(sa.func.max(commits.c.position), sa.func.max(commits.c.committed_at))
    last_position, last_committed_at = db.execute(head.where(commits.c.project_id == project_id)).one()
    committed_at = max(time.time_ns() // 1000, last_committed_at)
    for position, document in enumerate(latest.values(), last_position + 1):
        commit = {"position": position, "stamp": secrets.randbits(62), "committed_at": committed_at}
        db.execute(commits.insert().values(project_id=project_id, **commit))
        numbering = {"version": document["version"] + 1, "position": position, "rules_position": document["position"]}
        insert_policy(db, project_id, document | SAFEGUARD_SETTINGS | numbering)


def insert_policy(db: sa.Connection, project_id: int, document: dict[str, Any]) -> None:
    columns = {name: document[name] for name in ("name", "version", "position")}
    db.execute(policies.insert().values(project_id=project_id, settings=document, **columns))
