"""Create the queue's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "queues",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("named", sa.Boolean(), nullable=False),
        sa.Column("multi_label", sa.Boolean(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("successors", sa.JSON(), nullable=False),
        sa.Column("model_id", Id, nullable=True),
        sa.Column("capacity", sa.BigInteger(), nullable=False),
        sa.Column("pending", sa.BigInteger(), nullable=False),
        sa.Column("audit_cutoff", sa.Double(), nullable=False),
        sa.Column("scored_to", sa.BigInteger(), nullable=False),
        sa.Column("unranked", sa.BigInteger(), nullable=False),
        sa.Column("unlearnt", sa.BigInteger(), nullable=False),
        sa.Column("ranked_at", sa.Double(), nullable=False),
        sa.Column("shortlisted", sa.BigInteger(), nullable=False),
        sa.Column("leader", sa.Text(), nullable=True),
        sa.Column("led_until", sa.Double(), nullable=False),
        sa.Column("seen", sa.BigInteger(), nullable=False),
        sa.Column("dropped", sa.BigInteger(), nullable=False),
        sa.Column("evicted", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "models",
        sa.Column("id", Id, nullable=False),
        sa.Column("queue_id", Id, autoincrement=False, nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("weights", sa.Text(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("temperatures", sa.JSON(), nullable=False),
        sa.Column("thresholds", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("file_columns", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["queue_id"], ["queues.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("models_by_version", "models", ["queue_id", "version"], unique=True)
    op.create_table(
        "texts",
        sa.Column("id", Id, nullable=False),
        sa.Column("queue_id", Id, autoincrement=False, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("shape", sa.BigInteger(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("text_pair", sa.Text(), nullable=True),
        sa.Column("collected", sa.Boolean(), nullable=False),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("audit", sa.Boolean(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("held_until", sa.Double(), nullable=True),
        sa.Column("answer_id", Id, nullable=True),
        sa.ForeignKeyConstraint(["queue_id"], ["queues.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("texts_by_age", "texts", ["queue_id", "id"])
    op.create_index("texts_by_answer", "texts", ["queue_id", "answer_id", "collected", "id"])
    op.create_index("texts_by_digest", "texts", ["queue_id", "digest"], unique=True)
    op.create_index("texts_by_lease", "texts", ["queue_id", "held_until"])
    op.create_table(
        "answers",
        sa.Column("id", Id, nullable=False),
        sa.Column("text_id", Id, autoincrement=False, nullable=False),
        sa.Column("annotator", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["text_id"], ["texts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("answers_by_source", "answers", ["source"])
    op.create_index("answers_by_text", "answers", ["text_id"])
    op.create_table(
        "draws",
        sa.Column("id", Id, nullable=False),
        sa.Column("queue_id", Id, autoincrement=False, nullable=False),
        sa.Column("text_id", Id, autoincrement=False, nullable=False),
        sa.Column("key", sa.Double(), nullable=False),
        sa.Column("taken", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["queue_id"], ["queues.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["text_id"], ["texts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("draws_by_key", "draws", ["queue_id", "key"])
    op.create_index("draws_by_text", "draws", ["text_id"])
    op.create_table(
        "items",
        sa.Column("queue_id", Id, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("text_id", Id, autoincrement=False, nullable=False),
        sa.Column("metadata", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["queue_id"], ["queues.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["text_id"], ["texts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("queue_id", "id"),
    )
    op.create_index("items_by_text", "items", ["text_id"])
    op.create_table(
        "scores",
        sa.Column("text_id", Id, autoincrement=False, nullable=False),
        sa.Column("model_id", Id, autoincrement=False, nullable=False),
        sa.Column("margin", sa.Double(), nullable=False),
        sa.Column("logits", sa.LargeBinary(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["text_id"], ["texts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("text_id"),
    )
    op.create_index("scores_by_margin", "scores", ["model_id", "margin", "text_id"])
    op.create_table(
        "shortlist",
        sa.Column("queue_id", Id, autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("text_id", Id, autoincrement=False, nullable=False),
        sa.Column("chances", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["queue_id"], ["queues.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["text_id"], ["texts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("queue_id", "position"),
    )
    op.create_index("shortlist_by_text", "shortlist", ["text_id"])
