"""Each key is offered what it may do, and no more."""

import re

import pytest
from playwright.sync_api import expect

from dashboard.pages import enter, panel, press, tickets
from servers import ok


@pytest.fixture
def model(keyed_server):
    """With something for every button to act on."""
    model = tickets(keyed_server)
    model.call("POST", "snapshots")
    model.call("DELETE", "exemplars/60", by="position")
    model.answers(["my parcel"], ["waiting"])
    return model


def open_tab(page, name, sign):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_text(sign).first).to_be_visible()


def test_the_read_only_key(page, visit, model):
    visit(model, "review")
    enter(page, "Key", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    enter(page, "Key", "read")
    expect(panel(page, "Quality")).to_be_visible()
    expect(page.get_by_role("link", name="Review")).to_have_count(0)
    buttons = page.locator("main button:not(.more)")
    for tab, sign in {
        "Memory": "refund",
        "Uploads": "Agreement",
        "Snapshots": "By request",
    }.items():
        open_tab(page, tab, sign)
        expect(buttons).to_have_count(0)
    open_tab(page, "Try", "Input")
    enter(page, "text", "my parcel")
    expect(panel(page, "Answer")).to_contain_text(re.compile("delivery.*read-only key"))
    expect(buttons).to_have_text(["Predict"])

    press(page, "Lock")
    enter(page, "Key", "full")
    open_tab(page, "Memory", "Relabel")
    page.reload()
    expect(panel(page, "Exemplars")).to_contain_text("where is my parcel 0")


def test_a_key_that_teaches(page, visit, model):
    wanted = {"name": "desk", "models": [model.name], "role": "teach"}
    key = ok(model.http.post("/v1/keys", json=wanted))["key"]
    visit(model, "review")
    enter(page, "Key", key)
    expect(page.get_by_role("button", name="Accept")).to_be_visible()
    managing = re.compile("Erase|Look wrong|Delete|Rebuild")
    expect(page.get_by_role("button", name=managing)).to_have_count(0)
    open_tab(page, "Try", "Input")
    enter(page, "text", "my parcel")
    press(page, "Teach refund as the right answer")
    expect(page.get_by_text("now answers “refund”")).to_be_visible()
