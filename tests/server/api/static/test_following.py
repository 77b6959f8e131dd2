"""The page follows what happens on the server: leases, other annotators, suggestions and a change of model."""

import shutil
import time

from playwright.sync_api import expect

from tests import pages, queues, support
from tests.pages import keyed, poll, saved, shown
from tests.queues import add, lease, stats


def test_an_open_page_keeps_its_texts_past_the_lease(bundle, visit, tmp_path):
    with support.serving(bundle, "--lease-seconds", 2, scratch=tmp_path) as client:
        add(client, support.texts(5))
        page = visit(client)
        time.sleep(2.5)
        with page.expect_response("**/v1/queue/renewals"):  # on a busy machine, one may have come too late
            pass
        assert lease(client, "bob") == []


def test_a_forgotten_page_keeps_only_the_text_on_screen(few, visit):
    add(few, support.texts(5))
    with (page := visit(few)).expect_response("**/v1/queue/releases"):
        page.clock.fast_forward("11:00")
    first = shown(page)
    assert stats(few)["leased"] == 1
    page.keyboard.press("0")
    assert saved(page, few) == {first: None}
    assert shown(page) != first


def test_a_skipped_text_that_somebody_took_is_not_handed_back_by_undo(few, visit):
    add(few, support.texts(2))
    page = visit(few)
    skipped = shown(page)
    page.keyboard.press("ArrowRight")
    second = shown(page)
    saved(page, few)
    assert [item["id"] for item in lease(few, "bob")] == [skipped]
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#empty")).to_contain_text("no longer yours")
    page.keyboard.type("1livraison\n")
    page.keyboard.press("ArrowRight")
    assert (shown(page), saved(page, few)) == (second, {})


def test_texts_that_were_labelled_or_erased_elsewhere_leave_the_page(few, visit):
    add(few, support.texts(4))
    page = visit(few)
    first = shown(page)
    labelled, erased, last = sorted({f"T-{at}" for at in range(4)} - {first})
    queues.label(few, labelled, "compte", "bob")
    queues.post(few, "erasures", ids=[first, erased])
    page.clock.fast_forward("01:00")
    expect(page.locator("#empty")).to_contain_text("no longer yours")
    assert page.text_content("#text") == ""
    page.click("#next")
    assert shown(page) == last


def test_a_late_answer_leaves_the_other_persons_label_and_says_so(few, visit):
    add(few, support.texts(1))
    page = visit(few)
    page.route("**/v1/queue/renewals", lambda route: None)  # as if the computer slept
    queues.label(few, "T-0", "compte", "bob")
    page.keyboard.type("livraison\n")
    expect(page.locator("#refusals")).to_contain_text("Somebody else labelled this text first")
    expect(page.locator("#saving")).to_have_text("1 answer not saved")
    assert pages.labels(few) == {"T-0": "compte"}


def test_with_no_head_it_counts_down_to_suggestions_then_measures_them(headless_bundle, visit, tmp_path):
    truths = {f"T-{at}": label for at, (_, label) in enumerate(support.tickets()[:200])}
    with support.serving(headless_bundle, scratch=tmp_path) as client:
        add(client, support.texts(200))
        page = visit(client)
        with page.expect_response(lambda response: "renewals" in response.url and "probability" in response.text()):
            for needed in range(10, 0, -1):
                expect(page.locator("#suggestions")).to_contain_text(f"start after {needed} more label")
                assert page.locator("#ticket .probability").count() == 0
                answer_until_one_teaches(page, truths)
        expect(page.locator("#suggestions")).to_contain_text("learn from your team")
        expect(page.locator("#trial")).to_be_hidden()
        expect(page.locator("#accuracy")).to_be_hidden()
        page.keyboard.type(f"{truths[shown(page)]}\n")  # the text on screen never changes
        while page.text_content("#badge") == "Random check":
            page.keyboard.type(f"{truths[shown(page)]}\n")
        expect(page.locator("#ticket .probability")).to_have_count(8)

        saved(page, client)
        answers = [{"id": item["id"], "label": truths[item["id"]]} for item in lease(client, "bob", 100)]
        queues.post(client, "labels", annotator="bob", labels=answers)
        draws = stats(client)["audit"]["draws"]
        support.until(lambda: stats(client)["suggestions"]["judged_on"] == draws)
        poll(page)
        expect(page.locator("#suggestions")).to_contain_text(f"Random checks: {draws}.")
        accuracy = stats(client)["suggestions"]["accuracy"]
        assert abs(int(page.text_content("#suggestion-accuracy").rstrip("%")) - accuracy * 100) <= 0.5


def answer_until_one_teaches(page, truths):
    """Audit labels teach nothing."""
    audit = True
    while audit:
        id_ = shown(page)
        audit = page.text_content("#badge") == "Random check"
        page.keyboard.type(f"{truths[id_]}\n")
        expect(page.locator("#ticket-id")).not_to_have_text(id_)


def test_the_text_on_screen_keeps_its_queue_when_the_model_changes(bundle, multi_label_bundle, visit, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")

    def swap(client, to):
        shutil.rmtree(served)
        shutil.copytree(to, served)
        assert client.post("/v1/admin/reload").status_code == 200

    with support.serving(served, scratch=tmp_path) as client:
        add(client, support.texts(3))
        with (page := visit(client)).expect_response("**/v1/queue/renewals"):
            page.clock.fast_forward("01:00")  # so that no renewal is under way
        first = shown(page)
        before = keyed(page)
        swap(client, multi_label_bundle)
        queues.post(client, "items", items=[{"id": first, "text": "Un autre sujet, sous le même numéro"}])
        poll(page)
        expect(page.locator(".figure")).to_have_text("0 of 1 labelled")
        assert keyed(page) == before
        page.keyboard.press("0")
        expect(page.locator("#text")).to_contain_text("Un autre sujet")
        page.keyboard.type("b\n\n")
        assert saved(page, client) == {first: ["b"]}
        swap(client, bundle)
        assert pages.labels(client) == {first: None}


def test_the_text_on_screen_takes_several_labels_once_the_task_does(headless_bundle, visit, tmp_path):
    with support.serving(headless_bundle, scratch=tmp_path) as client:
        add(client, support.texts(3))
        page = visit(client)
        first = shown(page)
        pages.change_labels(client, "/task", multi_label=True)
        poll(page)
        expect(page.locator("#confirm")).to_be_visible()
        chosen = [keyed(page)[key] for key in "12"]
        page.keyboard.type("12\n")
        assert saved(page, client) == {first: chosen}
