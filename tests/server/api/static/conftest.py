import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from affineur.text.cleaning import RULES_VERSION
from tests import pages, queues, support

expect.set_options(timeout=30_000)
IDS = [f"T-{at}" for at in range(200)]
AWKWARD_NAMES = ["music_query", "suivi_colis", "urgent", "échange", "à_rappeler", "niveau_1", "C#", "C++"]


@pytest.fixture(scope="package")
def browser():
    # The shell is the same engine. The whole browser spends seconds on each window's toolbar, even headless.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    support.require(chromium, "Chromium is not installed")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        yield launched
        launched.close()


@contextmanager
def serving_with_labels(bundle, added, folder):
    db = str(folder / "queue.db")
    with queues.application(bundle, db) as local, queues.queue_service(local).queue.writing() as transaction:
        transaction.set(labels=[*transaction.state.labels, *added])
    with support.serving(bundle, "--db", db, scratch=folder) as client:
        yield client


@pytest.fixture(scope="package")
def few_server(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    with support.serving(queues.edited(bundle, folder / "bundle", cleaning=RULES_VERSION), scratch=folder) as client:
        yield client


@pytest.fixture(scope="package")
def many_server(bundle, tmp_path_factory):
    with serving_with_labels(bundle, AWKWARD_NAMES, tmp_path_factory.mktemp("many")) as client:
        yield client


@pytest.fixture(scope="package")
def multi_server(multi_label_bundle, tmp_path_factory):
    added = ["carte_perdue", "Carte volée", *(f"motif_{at}" for at in range(995))]
    with serving_with_labels(multi_label_bundle, added, tmp_path_factory.mktemp("multi")) as client:
        yield client


def emptied_afterwards(client):
    yield client
    queues.post(client, "erasures", ids=IDS)


@pytest.fixture
def few(few_server):
    """An empty queue with the 8 labels of the sample tickets."""
    yield from emptied_afterwards(few_server)


@pytest.fixture
def many(many_server):
    """An empty queue with 16 labels, which is more than there are number keys."""
    yield from emptied_afterwards(many_server)


@pytest.fixture
def multi(multi_server):
    """An empty multi-label queue with 1,000 labels."""
    yield from emptied_afterwards(multi_server)


@pytest.fixture
def visit(browser):
    """Open the page in a browser of its own, or in a tab `beside` another, and sign in.

    A script error, or a request to another site, fails the test.
    """
    contexts = []
    problems = []

    def open_page(client, name="ana", first="#ticket", beside=None, **options):
        if beside is None:
            contexts.append(browser.new_context(**{"locale": "en-GB"} | options))
            contexts[-1].clock.install()
        page = (beside.context if beside else contexts[-1]).new_page()
        home = str(client.base_url)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(home) or problems.append(request.url))
        page.goto(f"{home}/annotate")
        pages.sign_in(page, name, first)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
