"""The Memory tab."""

import json

import pytest
from playwright.sync_api import expect

from dashboard.pages import SMALL, confirm, enter, panel, press, tickets


@pytest.mark.parametrize("labels", [("7", "007"), (2**62, 2**62 + 1), (True, False)])
def test_relabelling_keeps_the_labels_type(page, visit, server, labels):
    model = server.model(**SMALL)
    model.teach([[0.0], [1.0]], labels, ["2", None])  # the id 2 is not the position 2
    visit(model, "memory")
    press(page, "Relabel #2")
    enter(page, "Right answer", str(labels[0]))
    expect(page.get_by_text("Relabelled #2")).to_be_visible()
    press(page, "Relabel 2")
    enter(page, "Right answer", str(labels[1]))
    expect(page.get_by_text("Relabelled 2")).to_be_visible()
    assert json.dumps([row["y"] for row in model.memory()]) == json.dumps(labels[::-1])


def test_browsing_erasing_and_rebuilding(page, visit, server):
    model = tickets(server)
    visit(model, "memory")
    rows = panel(page, "Exemplars").locator("tbody tr")
    page.get_by_role("combobox", name="Class").select_option("refund")
    expect(rows).to_contain_text(["money back"] * 20)
    press(page, "Next")
    expect(rows).to_have_count(10)
    press(page, "Erase #60")
    page.keyboard.press("Escape")
    press(page, "Erase #58")
    confirm(page, "Erase")
    expect(rows).to_have_count(9)
    assert {58, 60} & {row["position"] for row in model.memory()} == {60}
    expect(panel(page, "Exemplars").get_by_role("status")).to_be_focused()

    enter(page, "Find", "#3")
    expect(rows).to_contain_text(["where is my parcel 1"])
    enter(page, "Find", "BACK 3")  # in the class that is chosen
    expect(rows).to_contain_text(["back 3", "back 13", "back 23"])

    press(page, "Rebuild…")
    confirm(page, "Rebuild")
    expect(page.get_by_text("influence of erased exemplars")).to_have_count(0)
    assert not model.status()["erased_since_rebuild"]


def test_classes_are_merged_and_retired(page, visit, server):
    model = server.model(**SMALL)
    model.teach([*"abcd"], ["refund", "refnud", "spam/ham", ".."])
    visit(model, "memory")
    press(page, "Rename class refnud")
    page.get_by_label("New name").fill("refund ")
    expect(page.get_by_role("dialog")).to_contain_text("so this merges the two")
    confirm(page, "Merge")
    expect(page.get_by_text("“refnud” is merged into “refund”")).to_be_visible()
    press(page, "Retire class spam/ham")
    confirm(page, "Retire")
    expect(page.get_by_text("Retired “spam/ham”")).to_be_visible()
    press(page, "Close the list…")
    confirm(page, "Close the list")
    press(page, "Allow another class…")
    page.keyboard.type("gifts\n")
    expect(page.get_by_text("It also allows “gifts”")).to_be_visible()
    assert model.status()["spec"]["classes"] == ["refund", "..", "gifts"]
    press(page, "Retire class ..")
    confirm(page, "Retire")
    expect(page.get_by_role("alert")).to_contain_text("cannot address")
    assert [row["y"] for row in model.memory()] == ["refund", "refund", ".."]


def test_an_id_is_erased_from_a_snapshot_and_an_emptied_class_is_retired(page, visit, server):
    model = server.model(**SMALL)
    model.teach([*"abc"], ["refund", "refnud", "refund"], ["a1", "b1", "c1"])
    first = model.call("POST", "snapshots")["id"]
    model.teach(["private"], ["refund"], ["d1"])
    later = model.call("POST", f"snapshots/{first}/restore")["undo"]
    visit(model, "memory")
    for sought, outcome in {"d1": "Erased d1.", "e1": "Nothing was held under “e1”"}.items():
        enter(page, "Find", sought)
        expect(page.get_by_text(f"has the id “{sought}”")).to_be_visible()
        press(page, "Erase this id everywhere…")
        confirm(page, "Erase")
        expect(page.get_by_text(outcome)).to_be_visible()
    model.call("POST", f"snapshots/{later}/restore")
    assert [row["id"] for row in model.memory()] == ["a1", "b1", "c1"]

    enter(page, "Find", "b1")
    press(page, "Erase b1")
    confirm(page, "Erase")
    confirm(page, "Retire")
    expect(page.get_by_text("Erased b1. Retired “refnud”.")).to_be_visible()
    assert model.status()["classes"] == ["refund"]
