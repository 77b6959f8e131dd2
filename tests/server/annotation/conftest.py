import random

import pytest

from tests import queues


@pytest.fixture(autouse=True)
def seeded():
    """Which texts join the audit sample is drawn from the global generator."""
    random.seed(0)


@pytest.fixture(params=queues.KINDS)
def db(request, tmp_path):
    with queues.empty_database(request.param, tmp_path) as location:
        yield location


@pytest.fixture(scope="session")
def unrecorded(bundle, tmp_path_factory):
    """`bundle`, with no record of its training texts, so that any sample ticket may judge it."""
    return queues.edited(bundle, tmp_path_factory.mktemp("unrecorded") / "bundle", provenance={"ancestors": ["family"]})


@pytest.fixture
def client(bundle, db):
    with queues.application(bundle, db) as opened:
        yield opened
