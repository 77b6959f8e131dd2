"""The annotation page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import queues, support
from tests.queues import add, labelled, stats

expect.set_options(timeout=30_000)
MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><b>gras</b> &amp;'


@pytest.fixture(scope="module")
def browser():
    support.require(chromium := shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def running(bundle, tmp_path_factory):
    with support.serving(bundle, scratch=tmp_path_factory.mktemp("page")) as client:
        yield client


@pytest.fixture
def client(running):
    yield running
    queues.post(running, "erasures", ids=[f"T-{at}" for at in range(200)])


@pytest.fixture
def visit(browser):
    """Open the page and sign in. A script error, or a request to another site, fails the test."""
    contexts, faults = [], []

    def open_page(client, name="ana", locale="en-GB", first="#ticket"):
        contexts.append(browser.new_context(locale=locale))
        page, home = contexts[-1].new_page(), str(client.base_url)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.goto(f"{home}/annotate")
        page.fill("#name", name)
        page.keyboard.press("Enter")
        expect(page.locator(first)).to_be_visible()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def saved(page, client):
    expect(page.locator("#saving")).to_have_text("All saved")
    return {row["text"]: row["label"] for row in labelled(client)}


def test_keys_label_skip_and_undo(client, visit):
    add(client, support.texts(4))
    page, texts = visit(client), []
    second = page.locator("#keyed .name").nth(1).text_content()
    for key in ("Shift+Digit2", "s", "0", "1"):  # a French keyboard needs Shift for its digits
        texts.append(page.text_content("#text"))
        page.keyboard.press(key)
    expect(page.locator("#empty")).to_be_visible()
    page.keyboard.press("u")
    assert page.text_content("#text") == texts[3]
    assert saved(page, client) == {texts[0]: second, texts[2]: None}
    expect(page.locator(".figure")).to_have_text("2 of 4 labelled")
    page.locator("#matches button", has_text="livraison").click()
    assert saved(page, client)[texts[3]] == "livraison"


def test_the_next_text_does_not_wait_for_the_server_and_no_answer_is_lost(client, visit):
    add(client, support.texts(100))
    page, seen = visit(client), {}
    page.route("**/v1/queue/**", lambda route: route.abort())
    for _ in range(10):
        seen[page.text_content("#text")] = page.locator("#keyed .name").first.text_content()
        if page.text_content("#badge") == "Random check":
            assert page.locator("#ticket .chance").count() == 0
            seen["audit"] = True
        page.keyboard.press("1")
    assert seen.pop("audit")
    assert len(seen) == 10
    expect(page.locator("#alert")).to_contain_text("not answering")
    page.unroute("**/v1/queue/**")
    assert saved(page, client) == seen
    expect(page.locator("#ticket")).to_be_visible()
    page.goto("about:blank")
    support.until(lambda: stats(client)["leased"] == 0, seconds=30)


def test_markup_stays_text_in_either_language(client, visit):
    add(client, [MARKUP])
    page = visit(client, MARKUP, "fr-FR")
    assert page.text_content("#text") == page.text_content("#who") == MARKUP
    expect(page.locator("#skip")).to_contain_text("Passer")
    page.fill("#trial", "Où est mon colis ? 1")
    expect(page.locator("#verdict .weighed")).to_have_count(3)
    page.click("#language")
    page.click("#skip")
    expect(page.locator("#recent")).to_have_text(f"Skipped{MARKUP}")
    assert page.evaluate("[window.hacked, document.querySelectorAll('main img, main b').length]") == [None, 0]
    assert (labelled(client), stats(client)["pending"]) == ([], 1)


def test_search_among_77_labels_of_a_multi_label_task_on_a_pair(multi_label_bundle, visit, tmp_path):
    db = str(tmp_path / "queue.db")
    with queues.application(multi_label_bundle, db) as local:
        queues.post(local, "items", items=[{"text": "Premier", "text_pair": "Second"}])
        with queues.served(local).queue.writing() as turn:
            turn.set(labels=[*"abc", "carte_perdue", "Carte volée", *(f"motif_{at}" for at in range(72))])
    with support.serving(multi_label_bundle, "--db", db, scratch=tmp_path) as client:
        page = visit(client)
        assert page.text_content("#pair") == "Second"
        expect(page.locator("#matches button")).to_have_count(77)
        page.keyboard.type("/volee")
        expect(page.locator("#matches button")).to_have_text(["Carte volée"])
        page.keyboard.type("\n/motif 1")
        for key in ("ArrowDown", "Enter", "Enter"):
            page.keyboard.press(key)
        assert saved(page, client) == {"Premier": ["Carte volée", "motif_10"]}


def test_it_asks_for_a_key_and_keeps_the_answers_while_it_has_none(bundle, visit, tmp_path):
    with support.serving(bundle, "--api-key", "right", "--classify-key", "weak", scratch=tmp_path) as client:
        client.headers["Authorization"] = "Bearer right"
        add(client, support.texts(3))
        page = visit(client, first="#sign-in")
        expect(page.locator("#alert")).to_be_hidden()
        for key, status in (("wrong", 401), ("weak", 403)):
            with page.expect_response(lambda response, status=status: response.status == status):
                page.keyboard.type(f"{key}\n")
            expect(page.locator("#alert")).to_contain_text("unknown, or does not allow")
        page.keyboard.type("right\n")
        expect(page.locator("#ticket")).to_be_visible()
        text = page.text_content("#text")
        page.evaluate("sessionStorage.setItem('affineur.key', 'revoked')")
        page.keyboard.press("0")
        expect(page.locator("#sign-in")).to_be_visible()
        page.keyboard.type("s0")  # keys of the desk, which must not answer behind the form
        page.fill("#key", "right")
        page.keyboard.press("Enter")
        assert saved(page, client) == {text: None}
        page.reload()
        expect(page.locator("#ticket")).to_be_visible()
