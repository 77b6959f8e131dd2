"""What schema 0002 infers from a queue that release 0.1.0 wrote. tests/released checks that nothing is lost."""

import pytest
import sqlalchemy as sa

from affineur.annotation.options import locate
from tests import queues
from tests.queues import label, stats
from tests.released.test_0_1 import expected, released, stored  # noqa: F401


@pytest.fixture
def old(released, stored):  # noqa: F811
    """The bundle, a value for --db, what the release read there, and a way to run SQL before the migration."""
    db, seen = stored
    engine = sa.create_engine(locate(db) if "://" in db else f"sqlite:///{db}", poolclass=sa.NullPool)

    def run(*statements):
        with engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    return released / "bundle", db, seen, run


COPY_MODEL = (
    "INSERT INTO models (id, queue_id, version, weights, labels, temperatures, file_columns) "
    "SELECT {id}, queue_id, 'earlier', {weights}, labels, temperatures, file_columns FROM models"
)


def test_a_text_that_was_in_hand_is_still_known_to_be(old):
    bundle, db, seen, _ = old
    *_, undone = seen["history"]
    with queues.application(bundle, db) as client:
        assert queues.post(client, "renewals", annotator="ana", ids=[undone])["renewed"] == [undone]
        label(client, undone, "livraison", "bob")
        assert label(client, undone, "profil")["superseded"] == [undone]


def test_a_queue_with_a_model_for_each_calibration_keeps_its_scores_through_the_next(old, tmp_path):
    bundle, db, seen, run = old
    run(COPY_MODEL.format(id=99, weights="weights"))
    with queues.application(queues.recalibrated(bundle, tmp_path / "new"), db) as client:
        figures = stats(client)
    assert (figures["unscored"], figures["audit"]["accuracy"]) == (0, seen["stats"]["audit"]["accuracy"])


def test_a_model_that_was_not_the_first_is_not_judged_on_active_labels(old):
    bundle, db, seen, run = old
    run(COPY_MODEL.format(id=0, weights="'earlier'"), "UPDATE answers SET origin = 'active'")
    assert "Accuracy:    unknown" in queues.command(db, "status").stdout
    with queues.application(bundle, db) as client:
        assert stats(client)["audit"]["left_out"] == seen["stats"]["audit"]["draws"]
