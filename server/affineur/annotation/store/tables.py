"""The schema. A change here needs a migration, and a new `REVISION`. Times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0002"

Id = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _child_of(table: str, **options: Any) -> Column[int]:
    parent = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", Id, parent, nullable=False, autoincrement=False, **options)


# Every transaction that writes to a queue first locks its row here.
queues = Table(
    "queues",
    metadata,
    Column("id", Id, primary_key=True),
    _required("name", Text, unique=True),
    _required("named", Boolean),  # by a person; a bundle then joins it by that name only
    _required("multi_label", Boolean, default=False),
    _required("labels", JSON, default=[]),  # that annotators choose from
    _required("successors", JSON, default={}),  # of the labels that were renamed or merged
    Column("model_id", Id),  # whose scores count; null until a bundle has served the queue
    _required("capacity", BigInteger),
    _required("pending", BigInteger, default=0),  # texts without a label
    _required("audit_cutoff", Double),  # traffic with a key under this joins the audit sample
    _required("scored_to", BigInteger, default=0),  # texts up to this id have a score from the model
    Column("margins_to", BigInteger),  # after a calibration, the margins of texts past this id are the former ones
    _required("unranked", BigInteger, default=0),  # scores stored since the shortlist was built
    _required("unlearnt", BigInteger, default=0),  # labels given or withdrawn since then
    _required("ranked_at", Double, default=0),
    _required("shortlisted", BigInteger, default=0),  # its length at the time
    _required("suggesting", Boolean, default=False),  # the shortlist holds the learner's suggestions
    _required("learner_judged", BigInteger, default=0),  # audit draws on which it was tested at the time
    _required("learner_right", BigInteger, default=0),
    Column("leader", Text),  # the replica that does the background work
    _required("led_until", Double, default=0),
    _required("seen", BigInteger, default=0),  # this and the next two count the traffic under --collect
    _required("dropped", BigInteger, default=0),
    _required("evicted", BigInteger, default=0),
)

# All that it takes to read a model's logits without its bundle. A new calibration changes its row, and adds none.
models = Table(
    "models",
    metadata,
    Column("id", Id, primary_key=True),
    _child_of("queue"),
    _required("version", Text),
    _required("weights", Text),  # a hash of the files and the labels, which a new calibration leaves alone
    _required("labels", JSON),  # the model's name for each logit; empty without a head
    _required("temperatures", JSON),
    Column("thresholds", JSON(none_as_null=True)),
    _required("file_columns", JSON),
    Column("truncation", Text),  # which tokens of a long text it reads; null in a row from schema 0001
    _required("lineage", JSON, default=[]),  # the ids of its ancestors
    _required("last_answer", BigInteger, default=0),  # when these weights joined: later answers cannot have trained it
)

# Each distinct text, once.
texts = Table(
    "texts",
    metadata,
    Column("id", Id, primary_key=True),
    _child_of("queue"),
    _required("digest", LargeBinary),
    _required("shape", BigInteger),  # its `template_hash`
    _required("item", Text),  # the id under which it is handed out
    _required("text", Text),
    Column("text_pair", Text),
    _required("collected", Boolean),  # from live traffic and never added, so it may be evicted
    _required("added_at", Double),
    _required("audit", Boolean, default=False),  # it has been handed out as an audit text
    Column("holder", Text),
    Column("held_until", Double),
    Column("answer_id", Id),  # the answer that is its label
    Index("texts_by_digest", "queue_id", "digest", unique=True),
    Index("texts_by_age", "queue_id", "id"),
    Index("texts_by_lease", "queue_id", "held_until"),
    Index("texts_by_answer", "queue_id", "answer_id", "collected", "id"),
    sqlite_autoincrement=True,  # `scored_to` relies on ids never being used again
)

# The ids under which a text has arrived.
items = Table(
    "items",
    metadata,
    _child_of("queue", primary_key=True),
    Column("id", Text, primary_key=True),
    _child_of("text"),
    Column("metadata", JSON(none_as_null=True)),
    Index("items_by_text", "text_id"),
)

# What a model made of each text.
scores = Table(
    "scores",
    metadata,
    _child_of("text", primary_key=True),
    _child_of("model"),
    _required("margin", Double),
    _required("logits", LargeBinary),  # float32, at full depth
    Column("vector", LargeBinary),  # float16; null if the graph gives none
    Column("ngrams", LargeBinary),  # bits, compressed with zlib; null in a row from schema 0001, until it is filled
    _required("learnt", Boolean, default=False),  # its bundle records that this text trained it
    Index("scores_by_margin", "model_id", "margin", "text_id"),
)
LACKS_NGRAMS = scores.c.ngrams.is_(None)
Index("scores_without_ngrams", scores.c.model_id, sqlite_where=LACKS_NGRAMS, postgresql_where=LACKS_NGRAMS)

# Texts that a model could not score.
failures = Table("failures", metadata, _child_of("text", primary_key=True), _child_of("model"))

# Who has been handed each text, now or before.
handouts = Table(
    "handouts",
    metadata,
    _child_of("text", primary_key=True),
    Column("annotator", Text, primary_key=True),
    _required("awaited", Boolean),  # they have neither answered nor given the text back
)

# The next texts to hand out.
shortlist = Table(
    "shortlist",
    metadata,
    _child_of("queue", primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _child_of("text"),
    Column("chances", LargeBinary),  # the learner's probability of each label, in float32; null until it suggests
    Index("shortlist_by_text", "text_id"),
)

# The audit sample. A text has one draw for each of its arrivals that was sampled.
draws = Table(
    "draws",
    metadata,
    Column("id", Id, primary_key=True),
    _child_of("queue"),
    _child_of("text"),
    _required("key", Double),  # random; the lowest are handed out first
    _required("taken", Boolean, default=False),  # a lease has reached its key, so it counts in the estimates
    _required("at", Double),
    _required("added", Boolean),  # rather than classified
    Index("draws_by_key", "queue_id", "key"),
    Index("draws_by_text", "text_id"),
)

# Every label and skip, including those that were corrected or withdrawn.
answers = Table(
    "answers",
    metadata,
    Column("id", Id, primary_key=True),
    _child_of("text"),
    _required("annotator", Text),
    _required("kind", Text),
    _required("labels", JSON),
    _required("origin", Text),
    Column("source", Text),  # the annotation of another tool that it mirrors
    _required("at", Double),
    _required("withdrawn", Boolean, default=False),
    _required("late", Boolean, default=False),  # somebody else had labelled the text while it was in hand
    Index("answers_by_text", "text_id"),
    Index("answers_by_source", "source"),
    sqlite_autoincrement=True,
)

# The latest live traffic, whether or not its texts were kept.
classified = Table(
    "classified",
    metadata,
    Column("id", Id, primary_key=True),
    _child_of("queue"),
    _required("fingerprints", LargeBinary),  # a block of them, end to end
    Index("classified_by_age", "queue_id", "id"),
)

# The latest erasures, so that no server stores a copy that it had buffered.
erasures = Table(
    "erasures",
    metadata,
    Column("id", Id, primary_key=True),
    _required("fingerprint", LargeBinary),
    _required("at", Double),
    Index("erasures_by_time", "at"),
)
