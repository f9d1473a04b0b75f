"""The Try tab."""

import re

import pytest
from playwright.sync_api import expect

from dashboard.pages import SMALL, confirm, enter, panel, poll_now, press, tickets
from servers import blobs


def test_a_correction_changes_the_answer(page, visit, server):
    model, x = tickets(server), "where is my parcel of vouchers"
    visit(model, "try")
    enter(page, "text", x)
    expect(page.locator(".verdict")).to_contain_text("delivery")
    expect(panel(page, "Similar exemplars")).to_contain_text("where is my parcel")
    press(page, "Teach refund as the right answer")
    expect(page.get_by_text("The model now answers “refund”")).to_be_visible()
    assert model.predict([x, "where is my parcel 3"]) == ["refund", "delivery"]

    enter(page, "Right answer", "gifts")  # a change of mind leaves no contradiction behind
    expect(page.get_by_text("The model now answers “gifts”")).to_be_visible()
    assert [row["y"] for row in model.memory() if row["x"]["text"] == x] == ["gifts"]

    page.get_by_label("text").fill("something else")
    expect(panel(page, "Answer")).to_contain_text("Predict again")
    expect(panel(page, "Answer").get_by_role("button")).to_have_count(0)


def test_lists_of_numbers_as_people_type_them(page, visit, server):
    model = server.model(**SMALL)
    model.teach(*blobs(100, width=3), wait="settled")
    visit(model, "try")
    for text in ["[0.5, -2, 3e0]", "0,5; -2; 3", "0,5\t-2\t3\n", "0.5 -2 3"]:
        with page.expect_request("**/predictions?*") as asked:
            enter(page, "3 numbers", text)
        assert asked.value.post_data_json == {"x": [0.5, -2, 3]}
        expect(page.locator(".answer:not(.stale) .verdict")).to_be_visible()
    refusals = {"1 2": "3 numbers, not 2", "1 2 x": "“x” is not", "1,500;2;3": "1500 or 1.500"}
    for text, message in refusals.items():
        enter(page, "3 numbers", text)
        expect(page.get_by_role("alert")).to_contain_text(message)


def test_regression_on_records(page, visit, server):
    model = server.model("regression", **SMALL)
    x = [{"area": area, "garden": area % 2 == 0, "town": "York"} for area in range(200)]
    for half in (x[::2], x[1::2]):
        model.teach(half, [1000.0 + 10 * row["area"] for row in half], wait="settled")
    visit(model)
    expect(panel(page, "Quality")).to_contain_text("Recent error")

    visit(model, "try")
    page.get_by_label("garden").select_option("false")
    enter(page, "area", "50,5")
    asked = {"area": 50.5, "garden": False}
    (answer,) = model.answers([asked])
    low, high = answer["interval"]
    expect(page.locator(".verdict")).to_have_text(
        f"{answer['y']:,.0f}90% interval: {low:,.0f} to {high:,.0f}"
    )
    enter(page, "Quantiles", "0.95 0.05")
    ends = [f"5%{low:,.0f}", f"95%{high:,.0f}"]
    expect(panel(page, "Quantiles").locator("tbody tr")).to_have_text(ends)
    expect(panel(page, "Reasons").get_by_role("listitem").first).to_contain_text("area-")
    enter(page, "Right answer", "2500.5")
    expect(page.get_by_text(re.compile("now answers 2,50[01],"))).to_be_visible()
    assert [row["y"] for row in model.memory() if row["x"] == asked] == [2500.5]
    assert model.predict([asked])[0] == pytest.approx(2500.5)


def test_regression_with_several_outputs(page, visit, server):
    model = server.model("regression", **SMALL)
    model.teach([[0.1], [0.2]], [[1.5, None], [2.5, 3.5]])
    visit(model, "memory")
    press(page, "Relabel #1")
    enter(page, "Right answer", "null, 4")
    press(page, "Try #1")
    expect(panel(page, "Answer").locator("tbody tr")).to_have_count(2)
    assert model.memory()[0]["y"] == [1.5, 4]  # a null leaves that output as it was
    visit(model)
    expect(panel(page, "Outputs").locator("tbody tr")).to_have_count(2)


def test_similar_exemplars_are_mended_where_they_stand(page, visit, server):
    model, long = server.model(**SMALL), f"lost card {'and more ' * 40}the end"
    model.teach([long, "new card", "old card"], ["lost", "new", "new"], ["a", "b", "c"])
    visit(model, "try")
    enter(page, "text", "new card")
    similar = panel(page, "Similar exemplars")
    expect(similar).to_contain_text("lost card")
    expect(similar).not_to_contain_text("the end")
    press(page, "Read it all")
    expect(similar).to_contain_text(long)

    press(page, "Relabel b")
    page.keyboard.type("lost\n")
    expect(similar).to_contain_text("Relabelled b as “lost”")
    expect(page.locator(".verdict")).to_contain_text("lost")
    press(page, "Erase a")
    confirm(page, "Erase")
    expect(similar.locator("tbody tr")).to_have_count(2)
    assert {row["id"]: row["y"] for row in model.memory()} == {"b": "lost", "c": "new"}


def test_the_answer_follows_the_model_and_an_empty_string_stays(page, visit, server):
    model, x = server.model(**SMALL), {"text": "red", "note": ""}
    model.teach([x, {"text": "blue", "note": "cold"}], ["a", "b"])
    visit(model, "memory")
    with page.expect_request("**/predictions?*") as asked:
        press(page, "Try #1")
    assert asked.value.post_data_json == {"x": x}
    expect(page.get_by_text("an empty string")).to_be_visible()

    model.call("POST", "corrections", {"x": x, "y": "b"})
    poll_now(page)
    expect(page.locator(".verdict .label")).to_have_text("b")
    with page.expect_request("**/predictions?*"):
        model.call("POST", "rebuild")
        poll_now(page)


def test_reasons_and_abstaining(page, visit, server):
    model = server.model(**SMALL)
    model.teach(["late parcel", "money back"], ["delivery", "refund"])
    visit(model, "try")
    enter(page, "text", "my parcel")
    word = model.answers(["my parcel"], reasons=5)[0]["reasons"][0]["word"]
    expect(panel(page, "Reasons").get_by_role("listitem").first).to_contain_text(f"“{word}”")
    page.get_by_label("Wanted precision").select_option("95%")
    expect(panel(page, "Answer")).to_contain_text("It abstains")
