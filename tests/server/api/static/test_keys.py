"""Keys and clicks: each does what the page shows, and nothing else."""

import time

import pytest
from playwright.sync_api import expect

from tests import pages, queues, support
from tests.pages import change_labels, keyed, poll, saved, shown
from tests.queues import add

AZERTY = {"é": "Digit2", "à": "Digit0", "_": "Digit8", ":": "Period", "2": "Digit2"}


def type_on_azerty(page, text):
    """Playwright's keyboard is American, so these characters are sent with their places on a French one."""
    devtools = page.context.new_cdp_session(page)
    for character in text:
        if character in AZERTY:
            stroke = {"key": character, "code": AZERTY[character], "modifiers": 8 if character.isdigit() else 0}
            devtools.send("Input.dispatchKeyEvent", {"type": "keyDown", "text": character} | stroke)
            devtools.send("Input.dispatchKeyEvent", {"type": "keyUp"} | stroke)
        else:
            page.keyboard.type(character)


def is_audit(page):
    return page.text_content("#badge") == "Random check"


def test_keys_label_skip_and_undo(few, visit):
    add(few, support.texts(4))
    page = visit(few)
    ids = []
    second = keyed(page)["2"]
    for key in ("2", "ArrowRight", "0", "1"):
        ids.append(shown(page))
        page.keyboard.press(key)
    expect(page.locator("#empty")).to_be_visible()
    page.keyboard.press("ArrowLeft")
    assert shown(page) == ids[3]
    assert saved(page, few) == {ids[0]: second, ids[2]: None}
    expect(page.locator(".figure")).to_have_text("2 of 4 labelled")
    page.locator("#keyed button", has_text="livraison").click()
    assert saved(page, few)[ids[3]] == "livraison"


def test_with_few_labels_each_has_the_same_key_on_every_text(few, visit):
    add(few, support.texts(100))
    page = visit(few)
    kinds = set()
    first = keyed(page)
    for _ in range(10):
        assert keyed(page) == first
        kinds.add((is_audit(page), page.locator("#ticket .probability").count()))
        page.keyboard.press("3")
    assert kinds == {(True, 0), (False, 8)}
    assert list(saved(page, few).values()) == [first["3"]] * 10


def test_typing_a_name_chooses_that_label_on_every_text(many, visit):
    add(many, support.texts(100))
    page = visit(many)
    expected = {}
    kinds = set()
    typed = ["music_query", "suivi_colis", "urgent", "échange", ":échange", "à_rappeler", "/niveau_1", "C#", "C++", "u"]
    for name in typed:
        expected[shown(page)] = {"u": "urgent"}.get(name, name.lstrip(":/"))
        kinds.add(is_audit(page))
        type_on_azerty(page, f"{name}\n")
    assert kinds == {True, False}
    assert saved(page, many) == expected


def test_the_keys_shown_work_wherever_the_focus_is(many, visit):
    add(many, support.texts(100))
    page = visit(many)
    expected = {}
    for _ in range(10):
        page.click("#search")
        on_keys = keyed(page)
        expected[shown(page)] = on_keys.get("2")
        type_on_azerty(page, "2" if on_keys else "0")
    assert saved(page, many) == expected

    on_screen = shown(page)
    page.keyboard.press("Numpad4")  # without Num Lock, an arrow
    page.keyboard.type(":\n")  # a stray key names no label
    page.keyboard.type("niv")
    expect(page.locator("kbd:visible")).to_have_count(0)
    for key in ("ArrowLeft", "ArrowRight", "1", "0", "Enter", "Escape"):
        page.keyboard.press(key)
    expect(page.locator("#none kbd")).to_be_visible()
    assert (shown(page), saved(page, many)) == (on_screen, expected)


def test_a_key_that_is_held_down_answers_one_text(few, visit):
    add(few, support.texts(4))
    page = visit(few)
    first = shown(page)
    for _ in range(3):
        page.keyboard.down("0")
    assert saved(page, few) == {first: None}
    assert page.input_value("#search") == ""


@pytest.mark.parametrize("phone", [False, True])
def test_a_double_click_is_one_click(few, visit, phone):
    add(few, support.texts(9))
    page = visit(few, **pages.PHONE if phone else {})

    def press_twice(selector):
        page.locator(selector).scroll_into_view_if_needed()
        box = page.locator(selector).bounding_box()
        if phone:
            # The events carry their own times, since a busy machine would leave too long between two taps.
            devtools = page.context.new_cdp_session(page)
            began = time.time()
            for at, kind in enumerate(["touchStart", "touchEnd"] * 2):
                points = [{"x": box["x"] + 9, "y": box["y"] + 9}] if kind == "touchStart" else []
                touch = {"type": kind, "touchPoints": points, "timestamp": began + at * 0.06}
                devtools.send("Input.dispatchTouchEvent", touch)
        else:
            page.mouse.dblclick(box["x"] + 9, box["y"] + 9)

    for _ in range(3):
        page.keyboard.press("1")
    press_twice("#undo")
    expect(page.locator("#recent li")).to_have_count(2)
    assert len(saved(page, few)) == 2
    press_twice("#keyed button >> nth=0")
    expect(page.locator("#recent li")).to_have_count(3)
    assert len(saved(page, few)) == 3


def test_search_among_1000_labels_of_a_multi_label_task_on_a_pair(multi, visit):
    queues.post(multi, "items", items=[{"id": "T-0", "text": "Premier", "text_pair": "Second"}])
    page = visit(multi)
    assert page.text_content("#pair") == "Second"
    expect(page.locator("#unlisted")).to_contain_text(f"{1000 - page.locator('#ticket .choice').count()} more")
    page.keyboard.type("volee")
    expect(page.locator("#matches button")).to_have_text(["Carte volée"])
    page.keyboard.type("\nmotif 1")
    for key in ("ArrowDown", "Enter", "Enter"):
        page.keyboard.press(key)
    assert saved(page, multi) == {"T-0": ["Carte volée", "motif_10"]}


def test_a_change_of_labels_moves_no_key(bundle, visit, tmp_path):
    with support.serving(bundle, scratch=tmp_path) as client:
        add(client, support.texts(9))
        page = visit(client)
        before = keyed(page)
        first = shown(page)
        change_labels(client, label="abonnement")
        change_labels(client, "/renames", label=before["2"], to="zèbre")
        poll(page)
        expect(page.locator("#matches button")).to_have_text(["abonnement", "zèbre"])
        assert keyed(page) == before
        page.keyboard.press("2")
        assert saved(page, client) == {first: "zèbre"}
        shown(page)
        assert keyed(page) == before | {"2": "zèbre", "9": "abonnement"}

        # A name that begins with a digit can be typed too: that digit stops being a key.
        change_labels(client, "/merges", label="abonnement", into="zèbre")
        change_labels(client, "/renames", label=before["8"], to="3d_secure")
        poll(page)
        expect(page.locator("#matches button")).to_have_text(["3d_secure"])
        page.keyboard.press("ArrowRight")
        third = shown(page)
        assert "3" not in keyed(page)
        assert keyed(page)["4"] == before["4"]
        page.keyboard.type("3d_secure\n")
        assert saved(page, client) == {first: "zèbre", third: "3d_secure"}


def test_a_renamed_label_keeps_its_tick_in_sight_and_leaves_the_suggestions(multi, visit):
    add(multi, support.texts(100))
    page = visit(multi)
    first = shown(page)
    page.keyboard.type("a\n")
    change_labels(multi, "/renames", label="a", to="zèbre")
    try:
        with page.expect_response(lambda response: "renewals" in response.url and "zèbre" in response.text()):
            poll(page)
        expect(page.locator("#matches button").last).to_have_text("zèbre")
        expect(page.locator("#ticked button")).to_have_text(["a"])
        page.keyboard.press("Enter")
        assert saved(page, multi) == {first: ["zèbre"]}
        for _ in range(5):
            shown(page)
            assert is_audit(page) or sorted(keyed(page).values()) == ["b", "c", "zèbre"]
            page.keyboard.press("ArrowRight")
    finally:
        change_labels(multi, "/renames", label="zèbre", to="a")
