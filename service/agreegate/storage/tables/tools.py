"""The state of connected tools, and the labels that are held."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from agreegate.storage.tables.base import add_bulk_table, add_table, make_column, make_key, metadata

held = add_table(
    "held",
    make_key("id"),
    make_column("position", Integer),
    make_column("tool", Text),
    make_column("item", Text),
    make_column("key", Text),
    make_column("description", JSON),
    Column("settled_position", Integer),
    Column("settlement", Text),  # map, accept, discard, or superseded by a later change in the tool
    Column("settled_by", Text),
    Index(None, "project_id", "settled_position"),
    Index(None, "project_id", "item", "settled_position"),
)

# Webhook deliveries that wait for their project's lock. One can be inserted while the project is being deleted.
queued_deliveries = Table(
    "queued_deliveries",
    metadata,
    Column("project_id", Integer, ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True),
    make_key("received_at", BigInteger),
    make_key("nonce", BigInteger),
    make_column("tool", Text),
    make_column("is_admin", Boolean),
    Column("actor", Text),
    make_column("settings", JSON),
    make_column("body", LargeBinary),
)

tool_settings = add_table("tool_settings", make_key("tool", Text), make_column("settings", JSON))

# The history of an item's annotations in a tool, as JSON, from which its labels are derived again after any event.
tool_histories = add_bulk_table(
    "tool_histories", make_key("tool", Text), make_key("key", Text), make_column("state", Text), rowid=True
)

# Which item a tool's "task:ID" or "annotation:ID" belongs to.
tool_links = add_bulk_table(
    "tool_links",
    make_key("tool", Text),
    make_key("key", Text),
    Column("item", Text),
    make_column("source", Text),
    make_column("position", Integer),
    Column("created_at", BigInteger),
    Column("deleted_at", BigInteger),
)

# The row of ``tool_histories`` or ``tool_links`` before the write at ``position``, as a reverse delta; null if absent.
replaced_tool_rows = add_bulk_table(
    "replaced_tool_rows",
    make_key("table_name", Text),
    make_key("tool", Text),
    make_key("key", Text),
    make_key("position"),
    make_key("seq"),
    Column("delta", LargeBinary),
)

# ``gap`` is the annotation count that the tool reports, minus ``known``.
feeds = add_table(
    "feeds",
    make_key("tool", Text),
    make_key("source", Text),
    make_key("position"),
    make_column("known", Integer),
    make_column("gap", Integer),
    make_column("event_at", BigInteger),
    rowid=False,
)
