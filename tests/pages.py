"""Short ways to use the annotation page, and to ask what came of it."""

from playwright.sync_api import expect

from tests import queues

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
POLL_MS = 5000


def sign_in(page, name, first="#ticket"):
    page.fill("#name", name)
    page.keyboard.press("Enter")
    expect(page.locator(first)).to_be_visible()


def shown(page):
    """The id of the text on screen."""
    expect(page.locator("#ticket")).to_be_visible()
    return page.text_content("#ticket-id")


def keyed(page):
    """The labels that show a number key, by key."""
    keys = page.locator("#keyed kbd").all_text_contents()
    return dict(zip(keys, page.locator("#keyed .name").all_text_contents(), strict=True))


def labels(client):
    return {row["id"]: row["label"] for row in queues.labelled(client)}


def saved(page, client):
    """The queue's labels by id, once the page says that it has sent everything."""
    expect(page.locator("#saving")).to_have_text("All saved")
    return labels(client)


def poll(page):
    """Bring the page's next look at the server forward."""
    page.clock.fast_forward(POLL_MS)


def storage(page):
    return page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")


def change_labels(client, path="", **body):
    response = client.post(f"/v1/admin/labels{path}", json=body)
    assert response.status_code == 200, response.text
