"""What the annotator sees: on a laptop and on a phone, in French and in English."""

import html

import pytest
from playwright.sync_api import expect

from tests import pages, support
from tests.pages import saved, shown
from tests.queues import add, labelled, stats

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><b>gras</b> &amp;'
LAPTOP = {"viewport": {"width": 1280, "height": 620}}
SCREENS = pytest.mark.parametrize("screen", [LAPTOP, pages.PHONE], ids=["laptop", "phone"])


def scrolled(page):
    return page.evaluate("document.getElementById('reading').scrollTop")


def is_uncovered(locator):
    """Whether each element's middle is on screen, with nothing drawn over it."""
    return locator.evaluate_all(
        """nodes => nodes.length > 0 && nodes.every(node => {
            const {x, y, width, height} = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        })"""
    )


def test_markup_stays_text_in_either_language(few, visit):
    add(few, [f"<p>{html.escape(MARKUP)}</p>"])  # which cleaning turns into MARKUP
    page = visit(few, MARKUP, locale="fr-FR")
    assert page.text_content("#text") == page.text_content("#who") == MARKUP
    expect(page.locator("#skip")).to_contain_text("Passer")
    page.fill("#trial", "Où est mon colis ? 1")
    expect(page.locator("#trial-result .with-probability")).to_have_count(3)
    page.click("#language")
    page.click("#skip")
    expect(page.locator("#recent")).to_have_text(f"Skipped{MARKUP}")
    assert page.evaluate("[window.hacked, document.querySelectorAll('main img, main b').length]") == [None, 0]
    assert (labelled(few), stats(few)["pending"]) == ([], 1)
    english, french = page.evaluate(
        "Promise.all(['english', 'french'].map(name => import(`./annotate/${name}.js`)))"
        ".then(modules => modules.map(module => Object.keys(Object.values(module)[0])))"
    )
    assert english == french


@SCREENS
def test_a_long_email_says_that_it_goes_on_and_keys_scroll_it(few, visit, screen):
    add(few, ["\n".join([*support.texts(60), "x" * 300, ending]) for ending in ("Cordialement", "Merci")])
    page = visit(few, **screen)
    assert is_uncovered(page.locator("#more"))
    positions = [scrolled(page)]
    for key in ("ArrowDown", "Space", "PageDown"):
        page.keyboard.press(key)
        positions.append(scrolled(page))
    page.click("#more")
    positions.append(scrolled(page))
    assert positions == sorted(set(positions))
    for _ in range(30):
        page.keyboard.down("PageDown")
    expect(page.locator("#more")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"]
    page.keyboard.press("1")
    assert scrolled(page) == 0
    expect(page.locator("#more")).to_be_visible()


def test_on_a_phone_the_next_text_is_on_screen(many, visit):
    add(many, support.texts(9))
    page = visit(many, **pages.PHONE)
    first = shown(page)
    page.evaluate("scrollTo(0, document.getElementById('search').getBoundingClientRect().top - 60)")
    assert not is_uncovered(page.locator("#text"))
    page.locator("#matches button", has_text="urgent").tap()
    assert saved(page, many) == {first: "urgent"}
    assert is_uncovered(page.locator("#text"))


@SCREENS
def test_every_tick_is_in_sight_beside_the_button_that_sends_it(multi, visit, screen):
    add(multi, support.texts(1))
    page = visit(multi, **screen)
    names = [f"motif_{at}" for at in range(100, 990, 75)]
    for name in names:
        page.fill("#search", name)
        page.keyboard.press("Enter")
    expect(page.locator("#ticked button")).to_have_text(names)
    assert is_uncovered(page.locator("#ticked button, #confirm"))
    page.locator("#ticked button").first.click()
    page.get_by_role("button", name="Confirm (11)").click()
    assert saved(page, multi) == {"T-0": names[1:]}


def test_an_email_is_shown_cleaned_with_its_original_one_key_away(few, visit):
    requests = ["Mon colis est perdu.", "Ma facture est fausse."]
    originals = [f"{request}\n\n-- \nAnaïs Roy {MARKUP}" for request in requests]
    add(few, originals)
    page = visit(few, locale="fr-FR")
    first = int(shown(page)[-1])
    assert page.text_content("#text") == requests[first]
    expect(page.locator("#original")).to_contain_text("Voir l’original")
    page.keyboard.press("=")
    assert page.text_content("#text") == originals[first]
    page.click("#language")
    page.get_by_role("button", name="Show the cleaned text").click()
    assert page.text_content("#text") == requests[first]
    page.get_by_role("button", name="Show the original").click()
    assert page.text_content("#text") == originals[first]
    assert page.evaluate("[window.hacked, document.querySelectorAll('main img, main b').length]") == [None, 0]
    page.keyboard.press("1")
    assert page.text_content("#text") == requests[1 - first]
    expect(page.locator("#recent .about")).to_have_text(requests[first])
    assert list(saved(page, few)) == [f"T-{first}"]


def test_a_text_that_cleaning_leaves_alone_has_no_original_to_show(few, visit):
    add(few, ["Mon colis est perdu."])
    page = visit(few)
    expect(page.locator("#original")).to_be_hidden()
    page.keyboard.press("=")
    assert (page.text_content("#text"), page.input_value("#search")) == ("Mon colis est perdu.", "")
