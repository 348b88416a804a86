"""Review claims, policies, releases, sampling plans, summaries and alerts."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from agreegate.storage.tables.base import add_bulk_table, add_table, make_column, make_key, make_reference, metadata

claims = add_table(
    "claims",
    make_key("question_id"),
    make_key("item_id"),
    make_column("reviewer", Text),
    make_column("expires_at", BigInteger),
    Column("holder", Text),  # the digest of a token or of a dashboard session
)

# The disputes that a dashboard session has skipped. ``holder`` is as in ``claims``.
skips = add_table(
    "skips",
    make_key("holder", Text),
    make_key("question_id"),
    make_key("item_id"),
    make_column("expires_at", BigInteger),
)

policies = add_table(
    "policies",
    make_key("name", Text),
    make_key("version"),
    make_column("position", Integer),
    make_column("settings", JSON),
)

# ``record`` is JSON, kept as text because its digest is published. It refers to annotators only by their codes.
releases = add_table(
    "releases",
    make_key("id"),
    make_column("name", Text),
    make_column("summary", JSON),
    make_column("record", Text),
    UniqueConstraint("project_id", "name"),
)

# A release's files, in chunks compressed with Zstandard or zlib.
release_pieces = add_table(
    "release_pieces",
    make_key("release_id"),
    make_key("file", Text),
    make_key("seq"),
    make_column("content", LargeBinary),
    make_reference("release_id", "releases"),
)

blocked_releases = add_table(
    "blocked_releases", make_key("id"), make_column("position", Integer), make_column("attempt", JSON)
)

plans = add_table(
    "plans",
    make_key("id"),
    make_column("position", Integer),
    make_column("created_at", BigInteger),
    make_column("created_by", Text),
    make_column("guideline_id", Integer),
    make_column("request", JSON),  # refers to annotators by their codes
    make_column("summary", JSON),
    make_reference("guideline_id", "guidelines"),
)

# An annotator id is -1 if unassigned. ``is_started`` means that the first annotator had already labelled the item.
plan_items = add_bulk_table(
    "plan_items",
    make_key("plan_id"),
    make_key("seq"),
    make_column("item_id", Integer),
    make_column("is_targeted", Boolean),
    make_column("first_annotator_id", Integer),
    make_column("second_annotator_id", Integer),
    make_column("is_started", Boolean),
)

# A cache for the project list. A row is current while ``nonce`` is the head commit's, ``code_digest`` is the running
# code's and it is not provisional. ``next_refresh_at`` is both a replica's lease and the rate limit.
project_summaries = add_table(
    "project_summaries",
    make_column("next_refresh_at", BigInteger),
    Column("position", Integer),
    Column("nonce", BigInteger),
    Column("code_digest", Text),
    Column("is_provisional", Boolean),
    Column("computed_at", BigInteger),
    Column("verdict", Text),
    Column("agreement", Double),
    Column("open_disputes", Integer),
    Column("held_labels", Integer),
    Column("last_label_at", BigInteger),
    Column("details", JSON(none_as_null=True)),
)

# ``memory`` is the rules' state. ``secret`` is a signing key, so it cannot be stored as a digest.
alert_targets = Table(
    "alert_targets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", Integer, ForeignKey("projects.id"), nullable=False),
    make_column("url", Text),
    make_column("format", Text),
    make_column("secret", Text),
    make_column("events", JSON),
    make_column("policy", Text),
    make_column("silence", BigInteger),
    make_column("created_at", BigInteger),
    make_column("memory", JSON),
    make_column("checked_position", Integer),
    make_column("checked_at", BigInteger),
    Column("name", Text),
    Column("language", Text),
    Column("public_url", Text),  # the origin of the request that created the target
    Column("throttled_until", BigInteger),
    sqlite_autoincrement=True,
)

# The outbox. An alert with no next attempt was delivered or has failed permanently.
alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", Integer, ForeignKey("projects.id"), nullable=False, index=True),
    Column("target_id", Integer, ForeignKey("alert_targets.id"), nullable=False, index=True),
    make_column("message_id", Text),
    make_column("type", Text),
    make_column("payload", JSON),
    make_column("created_at", BigInteger),
    make_column("attempts", Integer),
    Column("next_attempt_at", BigInteger, index=True),
    Column("delivered_at", BigInteger),
    Column("error", Text),
    Column("attempted_at", BigInteger),
    Column("error_parts", JSON(none_as_null=True)),  # the message id and parameters of ``error``, for translation
    sqlite_autoincrement=True,
)
