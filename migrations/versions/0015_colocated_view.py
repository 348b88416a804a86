"""Joins the bulk tables of ``current_labels`` directly on ``project_id``, as Citus requires. Its rows are the same."""

from alembic import op

revision = "0015"
down_revision = "0014"

CURRENT_LABELS = """
CREATE OR REPLACE VIEW current_labels AS
SELECT p.slug AS project, g.version AS guideline, q.name AS question, i.key AS item, a.key AS annotator, l.trial,
       COALESCE(v.value, c.name) AS label, l.labeled_at
FROM (
    SELECT *, ROW_NUMBER() OVER (
        PARTITION BY project_id, question_id, item_id, annotator_id, trial ORDER BY "position" DESC, seq DESC
    ) AS age
    FROM labels WHERE is_current
) AS l
JOIN items i ON i.project_id = l.project_id AND i.id = l.item_id
LEFT JOIN answers v ON v.project_id = l.project_id AND v.question_id = l.question_id AND v.code = l.answer
JOIN projects p ON p.id = l.project_id
JOIN questions q ON q.project_id = p.id AND q.id = l.question_id
JOIN guidelines g ON g.project_id = p.id AND g.id = q.guideline_id
JOIN annotators a ON a.project_id = p.id AND a.id = l.annotator_id
LEFT JOIN categories c ON c.project_id = p.id AND c.question_id = q.id AND c.code = l.answer
WHERE l.age = 1 AND l.answer IS NOT NULL
"""


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(CURRENT_LABELS)
