"""No answer is lost, and none is dropped in silence."""

import signal

import pytest
from playwright.sync_api import expect

from tests import pages, queues, support
from tests.pages import keyed, poll, saved, shown, sign_in, storage
from tests.queues import add, labelled, stats

LABELS = "**/v1/queue/labels"


def answer_several(page, count):
    """Press 1 on some texts, and return the labels that this gives."""
    given = {}
    for _ in range(count):
        id_ = shown(page)
        given[id_] = keyed(page)["1"]
        page.keyboard.press("1")
    return given


def cut_off(page, routes=LABELS):
    page.context.route(routes, lambda route: route.abort())


def reconnect(page):
    page.context.unroute_all()
    poll(page)


def test_unsent_answers_survive_a_reload_and_keep_their_order(few, visit):
    add(few, support.texts(30))
    page = visit(few)
    cut_off(page, "**/v1/**")
    given = answer_several(page, 9)
    page.keyboard.press("ArrowLeft")
    given.popitem()
    expect(page.locator("#alert")).to_contain_text("not answering")
    assert not any(text in storage(page) for text in support.texts(30))
    page.reload()
    expect(page.locator("#saving")).to_have_text("10 answers not sent yet")
    reconnect(page)
    expect(page.locator("#saving")).to_have_text("")
    assert pages.labels(few) == given
    assert "T-" not in storage(page)


def test_unsent_answers_survive_their_tab_and_keep_their_annotator(few, visit):
    add(few, support.texts(30))
    closed = visit(few)
    cut_off(closed)
    given = answer_several(closed, 3)
    closed.close()
    page = visit(few, "bob", beside=closed)
    page.clock.fast_forward("00:31")  # should the closed tab have had no time to say that it stopped sending
    expect(page.locator("#saving")).to_have_text("3 answers not sent yet")
    reconnect(page)
    expect(page.locator("#saving")).to_have_text("")
    assert pages.labels(few) == given
    assert {row["annotator"] for row in labelled(few)} == {"ana"}


def test_two_tabs_never_send_at_once(few, visit):
    add(few, support.texts(30))
    page = visit(few)
    other = visit(few, "bob", beside=page)
    held = []
    page.context.route(LABELS, lambda route: held.append(route))
    page.keyboard.press("1")
    page.keyboard.press("ArrowLeft")
    expect(other.locator("#saving")).to_contain_text("2")
    given = answer_several(other, 1)
    poll(other)
    expect(page.locator("#saving")).to_have_text("3 answers not sent yet")
    assert len(held) == 1
    page.context.route(LABELS, lambda route: route.continue_())
    held[0].continue_()
    assert saved(other, few) == given


def test_a_hung_server_shows_within_seconds(few, visit):
    add(few, support.texts(9))
    page = visit(few)
    few.process.send_signal(signal.SIGSTOP)
    try:
        given = answer_several(page, 2)
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
        expect(page.locator("#alert")).to_contain_text("not answering", timeout=5000)
        expect(page.locator("#saving")).to_have_text("2 answers not sent yet")
    finally:
        few.process.send_signal(signal.SIGCONT)
    assert saved(page, few) == given
    expect(page.locator("#alert")).to_be_hidden()


@pytest.mark.parametrize("body", ["<h1>Not Found</h1>", '{"message": "no route"}'])
def test_a_proxys_404_refuses_no_answer_and_no_poll_clears_the_warning(few, visit, body):
    add(few, support.texts(30))
    page = visit(few)
    page.context.route(LABELS, lambda route: route.fulfill(status=404, body=body))
    given = answer_several(page, 1)
    expect(page.locator("#alert")).to_be_visible()
    page.evaluate(
        "window.cleared = false; const alert = document.getElementById('alert');"
        "new MutationObserver(() => (window.cleared ||= alert.hidden)).observe(alert, {attributes: true})"
    )
    queues.post(few, "items", items=[{"id": "T-30", "text": "Un de plus"}])
    poll(page)
    expect(page.locator(".figure")).to_have_text("0 of 31 labelled")
    assert not page.evaluate("window.cleared")
    reconnect(page)
    assert saved(page, few) == given


def test_refused_answers_are_counted_in_french_until_they_are_dismissed(few, visit):
    add(few, support.texts(9))
    page = visit(few, locale="fr-FR")
    page.route("**/v1/queue/renewals", lambda route: None)  # which would take the erased texts off the screen
    erased = []
    for _ in range(2):
        erased.append(shown(page))
        queues.post(few, "erasures", ids=erased)
        page.keyboard.press("1")
    given = answer_several(page, 1)
    expect(page.locator(".figure")).to_have_text("1 sur 7 textes")
    assert pages.labels(few) == given
    expect(page.locator("#saving")).to_have_text("2 réponses non enregistrées")
    expect(page.locator("#recent .said")).to_have_text(["compte", *["Non enregistré : compte"] * 2])

    page.reload()
    expect(page.locator("#saving")).to_have_text("2 réponses non enregistrées")
    expect(page.locator("#refusals .said")).to_have_text([f"{id_} · compte · ana" for id_ in erased])
    expect(page.locator("#refusals .about").first).to_contain_text("n’est plus dans la file")
    page.click("#dismiss")
    expect(page.locator("#refused")).to_be_hidden()
    assert "T-" not in storage(page)


def test_each_tab_keeps_its_name_and_signing_out_keeps_the_answers(few, visit):
    add(few, support.texts(30))
    page = visit(few)
    other = visit(few, "bob", beside=page)
    page.reload()
    expect(page.locator("#who")).to_have_text("ana")
    other.goto("about:blank")

    cut_off(page)
    given = answer_several(page, 2)
    page.fill("#trial", "Mon colis")
    page.click("#sign-out")
    expect(page.locator("#welcome")).to_be_visible()
    assert not any(text in page.text_content("body") for text in support.texts(30))
    assert page.input_value("#trial") == page.input_value("#name") == ""
    expect(page.locator("#saving")).to_have_text("2 answers not sent yet")
    reconnect(page)
    expect(page.locator("#saving")).to_have_text("")
    assert {row["id"]: row["annotator"] for row in labelled(few)} == dict.fromkeys(given, "ana")
    support.until(lambda: stats(few)["leased"] == 0, seconds=30)


def test_it_asks_for_a_key_and_keeps_the_answers_while_it_has_none(bundle, visit, tmp_path):
    keys = ("--api-key", "every", "--annotate-key", "right", "--classify-key", "weak")
    with support.serving(bundle, *keys, scratch=tmp_path) as client:
        client.headers["Authorization"] = "Bearer every"
        add(client, support.texts(30))
        page = visit(client, first="#sign-in")
        expect(page.locator("#alert")).to_be_hidden()
        for key, status in (("wrong", 401), ("weak", 403)):
            with page.expect_response(lambda response, status=status: response.status == status):
                page.keyboard.type(f"{key}\n")
            expect(page.locator("#alert")).to_contain_text("unknown, or does not allow")
        with page.expect_response("**/v1/model"):
            page.keyboard.type("right\n")
        first = shown(page)
        page.evaluate("sessionStorage.setItem('affineur.key', 'revoked')")
        page.keyboard.press("0")
        expect(page.locator("#sign-in")).to_be_visible()
        page.keyboard.type("10")  # keys of the workspace, which must not answer behind the form
        page.fill("#key", "right")
        page.keyboard.press("Enter")
        assert saved(page, client) == {first: None}
        expect(page.locator("#trial")).to_be_hidden()  # this key may not classify

        page.reload()
        cut_off(page)
        given = answer_several(page, 1)
        assert "right" not in page.evaluate("JSON.stringify(localStorage)")
        page.click("#sign-out")
        assert "right" not in storage(page)
        reconnect(page)
        sign_in(page, "bob", first="#sign-in")
        page.keyboard.type("every\n")
        expect(page.locator("#trial")).to_be_visible()
        expect(page.locator("#saving")).to_have_text("")
        assert pages.labels(client) == {first: None} | given
