"""Record who was handed each text, where models come from, and what has been classified or erased."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    """Add the new columns and tables, and fill them from what schema 0001 recorded."""
    _add_columns()
    _create_tables()
    _describe_models()
    _date_draws()
    op.execute(
        "INSERT INTO handouts (text_id, annotator, awaited) SELECT id, holder, NOT EXISTS "
        "(SELECT 1 FROM answers WHERE text_id = texts.id AND annotator = holder AND NOT withdrawn) "
        "FROM texts WHERE holder IS NOT NULL"
    )
    op.execute("UPDATE queues SET unlearnt = unlearnt + 1")  # so that the learner is refitted, and judged


def _add_columns() -> None:
    required: list[tuple[str, str, Any, Any]] = [
        ("queues", "suggesting", sa.Boolean(), sa.false()),
        ("queues", "learner_right", sa.BigInteger(), sa.text("0")),
        ("queues", "learner_judged", sa.BigInteger(), sa.text("0")),
        ("models", "lineage", sa.JSON(), sa.text("'[]'")),
        ("models", "last_answer", sa.BigInteger(), sa.text("0")),
        ("scores", "learnt", sa.Boolean(), sa.false()),
        ("draws", "at", sa.Double(), sa.text("0")),
        ("draws", "added", sa.Boolean(), sa.false()),
        ("answers", "late", sa.Boolean(), sa.false()),
    ]
    for table, name, kind, default in required:
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))
    op.add_column("queues", sa.Column("margins_to", sa.BigInteger()))
    op.add_column("models", sa.Column("truncation", sa.Text()))
    op.drop_index("models_by_version", "models")
    op.add_column("scores", sa.Column("ngrams", sa.LargeBinary()))
    missing = sa.text("ngrams IS NULL")
    op.create_index("scores_without_ngrams", "scores", ["model_id"], sqlite_where=missing, postgresql_where=missing)


def _create_tables() -> None:
    op.create_table(
        "handouts",
        sa.Column("text_id", Id, sa.ForeignKey("texts.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("annotator", sa.Text(), primary_key=True),
        sa.Column("awaited", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "failures",
        sa.Column("text_id", Id, sa.ForeignKey("texts.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
        sa.Column("model_id", Id, sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    )
    op.create_table(
        "classified",
        sa.Column("id", Id, primary_key=True),
        sa.Column("queue_id", Id, sa.ForeignKey("queues.id", ondelete="CASCADE"), nullable=False),
        sa.Column("fingerprints", sa.LargeBinary(), nullable=False),
    )
    op.create_index("classified_by_age", "classified", ["queue_id", "id"])
    op.create_table(
        "erasures",
        sa.Column("id", Id, primary_key=True),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_index("erasures_by_time", "erasures", ["at"])


def _describe_models() -> None:
    """A queue's first weights came before any of its labels. Later ones may have learnt them all."""
    op.execute(
        "UPDATE models SET last_answer = (SELECT coalesce(max(id), 0) FROM answers) WHERE weights <> "
        "(SELECT weights FROM models AS earliest WHERE earliest.queue_id = models.queue_id ORDER BY id LIMIT 1)"
    )


def _date_draws() -> None:
    """Only a text without a draw is chosen for its ambiguity, so the draws of one that was are later repeats."""
    op.execute(
        "UPDATE draws SET at = (SELECT CASE WHEN holder IS NOT NULL AND NOT audit THEN held_until + 1 "
        "ELSE added_at END FROM texts WHERE texts.id = draws.text_id)"
    )
