"""Projects and their logs."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from agreegate.storage.tables.base import add_bulk_table, add_table, make_column, make_key, make_reference, metadata

projects = Table(
    "projects",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("slug", Text, nullable=False, unique=True),
    make_column("name", Text),
    Column("timezone", Text, nullable=False, server_default="UTC"),
    Column("media_origins", JSON(none_as_null=True)),
    sqlite_autoincrement=True,
)

# A restored backup reuses positions; ``stamp``, a random nonce, distinguishes the two histories.
commits = add_table(
    "commits",
    make_key("position"),
    make_column("stamp", BigInteger),
    make_column("committed_at", BigInteger),
    # The commit's first operation. All four are null in commits written by 0.1.0.
    Column("operation", Text),
    Column("actor", Text),
    Column("source", Text),
    Column("summary", Text),  # JSON
    rowid=False,
)

# An unpublished staged write on SQLite. Each column is the first value that belongs to it.
staged_writes = add_table(
    "staged_writes",
    make_column("position", Integer),
    make_column("item_id", Integer),
    make_column("annotator_id", Integer),
    make_column("unchanged_row_id", Integer),
    rowid=False,
)

# A group commit's other operations, and the changes after ``position`` that took no position. ``seq`` starts at 1.
operations = add_bulk_table(
    "operations",
    make_key("position"),
    make_key("seq"),
    make_column("at", BigInteger),
    make_column("operation", Text),
    Column("actor", Text),
    Column("source", Text),
    make_column("summary", Text),  # JSON
    Column("item_ids", Text),  # in a group commit, a JSON list of the items whose rows this operation wrote
)

guidelines = add_table(
    "guidelines",
    make_key("id"),
    make_column("position", Integer),
    make_column("version", Text),
    make_column("effective_from", BigInteger),
    Column("notes", Text),
    Column("text", Text),
    make_column("examples", JSON),
    UniqueConstraint("project_id", "version"),
)

questions = add_table(
    "questions",
    make_key("id"),
    make_column("guideline_id", Integer),
    make_column("name", Text),
    make_column("scale", Text),
    Column("costs", JSON(none_as_null=True)),
    Column("options", JSON(none_as_null=True)),
    Column("position", Integer),  # set only if it was added after its version was published
    make_reference("guideline_id", "guidelines"),
)

categories = add_table(
    "categories",
    make_key("question_id"),
    make_key("code"),
    make_column("name", Text),
    make_reference("question_id", "questions"),
)

# The distinct label values, as JSON. A single category is coded by ``categories`` instead.
answers = add_bulk_table(
    "answers",
    make_key("question_id"),
    make_key("code"),
    make_column("position", Integer),
    make_column("value", Text),
    Index(None, "project_id", "position"),
)

annotators = add_table(
    "annotators",
    make_key("id"),
    make_column("position", Integer),
    make_column("key", Text),
    Column("former_digest", Text),  # of the id that was erased
    UniqueConstraint("project_id", "key"),
)

annotator_details = add_table(
    "annotator_details",
    make_key("position"),
    make_key("seq"),
    make_column("annotator_id", Integer),
    make_column("kind", Text),
    make_column("excluded", Boolean),
    Column("team", Text),
    Column("name", Text),
    Column("kind_declared", Boolean, nullable=False, server_default=false()),
    Column("is_absent", Boolean, nullable=False, server_default=false()),
    Column("excluded_from", BigInteger),
    Column("reason", Text),
    Column("merged_into", Integer),
    make_reference("annotator_id", "annotators"),
)

# What releases disclose. ``kind`` is merge, exclusion, inclusion or kind_change; only a merge has a ``target_id``.
annotator_corrections = add_table(
    "annotator_corrections",
    make_key("position"),
    make_key("annotator_id"),
    make_column("kind", Text),
    Column("target_id", Integer),
    Column("excluded_from", BigInteger),
    Column("reason", Text),
    Column("actor", Text),
    make_column("created_at", BigInteger),
    make_column("label_count", Integer),
)

items = add_bulk_table(
    "items",
    make_key("id"),
    make_column("position", Integer),
    make_column("key", Text),
    UniqueConstraint("project_id", "key"),
)

item_texts = add_bulk_table("item_texts", make_key("item_id"), make_column("text", Text), rowid=True)

# The text that a stored item had before the write at ``position``; null if it had none.
replaced_texts = add_bulk_table(
    "replaced_texts", make_key("item_id"), make_key("position"), make_key("seq"), Column("text", Text), rowid=True
)

# ``name`` is "group", "sample", "plan", "text_length", "stratum:KEY" or "gold:QUESTION", whose value is JSON.
item_facts = add_bulk_table(
    "item_facts",
    make_key("position"),
    make_key("seq"),
    make_column("item_id", Integer),
    make_column("name", Text),
    Column("value", Text),
)

labels = add_bulk_table(
    "labels",
    make_key("position"),
    make_key("seq"),
    make_column("question_id", Integer),
    make_column("item_id", Integer),
    make_column("annotator_id", Integer),
    make_column("trial", SmallInteger),
    Column("answer", Integer),  # null withdraws
    make_column("labeled_at", BigInteger),
    make_column("is_current", Boolean),
    make_column("is_counted", Boolean),
    make_column("is_assisted", Boolean),
)

# ``position`` and ``item_count`` are the project's after the import. One that changed nothing has no commit.
imports = add_table(
    "imports",
    make_key("id"),
    make_column("position", Integer),
    make_column("has_commit", Boolean),
    make_column("item_count", Integer),
    make_column("imported_at", BigInteger),
    Column("actor", Text),
    make_column("files", JSON),
    make_column("created", Integer),
    make_column("updated", Integer),
    Column("reverted_position", Integer),
    Column("revert_reason", Text),
    Column("revert_summary", JSON(none_as_null=True)),
)

# Rows that changed nothing but may depend on an import, compressed, one record per write and ``name``.
# They follow the commit at ``position``. Only a revert reads them.
unchanged_rows = add_bulk_table(
    "unchanged_rows",
    make_key("id"),
    make_column("position", Integer),
    Column("import_id", Integer),
    make_column("written_at", BigInteger),
    make_column("name", Text),
    make_column("digest", Text),
    make_column("content", LargeBinary),
    Index(None, "project_id", "digest"),
    rowid=True,
)

decisions = add_table(
    "decisions",
    make_key("position"),
    make_key("seq"),
    make_column("question_id", Integer),
    make_column("item_id", Integer),
    Column("answer", Integer),  # null reopens
    make_column("decided_at", BigInteger),
    make_column("reviewer", Text),
    Column("cause", Text),
    Column("note", Text),
    Column("unfreezes", Boolean, nullable=False, server_default=false()),
    Column("actor", Text),
    make_reference("question_id", "questions"),
    Index(None, "project_id", "question_id", "item_id"),
)
