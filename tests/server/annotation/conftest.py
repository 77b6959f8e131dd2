import random

import pytest

from tests import queues


@pytest.fixture(autouse=True)
def _seeded():
    """Which texts join the audit sample is drawn from the global generator."""
    random.seed(0)


@pytest.fixture(params=queues.KINDS)
def db(request, tmp_path):
    with queues.empty_database(request.param, tmp_path) as location:
        yield location


@pytest.fixture
def client(bundle, db):
    with queues.application(bundle, db) as opened:
        yield opened
