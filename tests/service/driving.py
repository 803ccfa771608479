"""Working the page at `/`, and reading off where things are on it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from protolens.runtime.explain.kinds import word
from protolens.schemas.reply import Reply


def choose(page, data, name="photo.jpg"):
    page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": data})


def explain(page, server, data, model="tesnet", name="photo.jpg"):
    """Show `data` on the page, and return what the service says of it."""
    page.select_option("#model", model)
    choose(page, data, name)
    expect(page.locator("#status")).to_contain_text(name)
    return server.client.post("/predict", params={"model": model}, content=data).json()


def reply_to(server, photo, **query):
    query |= {"heatmaps": True}
    answer = server.client.post("/predict", params=query, content=photo.read_bytes())
    return Reply.model_validate_json(answer.content)


def answer_with(page, reply):
    """Play the service's part, for a reply that the shared bundles cannot give."""
    body = reply.model_copy(update={"wording": word(reply)}).model_dump()
    page.route("**/predict?*", lambda route: route.fulfill(json=body))


def matches_in(reply):
    return reply["explanation"].get("evidence") or reply["explanation"]["steps"]


def rectangles(page, selector):
    return page.eval_on_selector_all(
        selector,
        """nodes => nodes.filter(node => node.checkVisibility())
            .map(node => node.getBoundingClientRect())
            .map(box => [box.left, box.top, box.right, box.bottom])""",
    )


def in_pixels(page, selector, reply):
    """Rectangles on the page, in pixels of the image as sent."""
    [(left, top, right, bottom)] = rectangles(page, "#photo")
    scale = reply["image"]["width"] / (right - left)
    assert scale * (bottom - top) == pytest.approx(reply["image"]["height"], abs=1)
    return (np.array(rectangles(page, selector)) - [left, top, left, top]) * scale


def assert_boxes_sit_right(page, reply):
    shown = {tuple(each[name]) for each in matches_in(reply) for name in ("box", "seen")}
    distinct = sorted(shown | {*map(tuple, reply["looked_at"])})
    assert in_pixels(page, ".box", reply) == pytest.approx(np.array(distinct), abs=1)
