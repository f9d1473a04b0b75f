"""The Review tab, worked by keyboard."""

from playwright.sync_api import expect

from dashboard.pages import confirm, panel, press, tickets


def labels(model):
    return {row["id"]: row["y"] for row in model.memory() if row["id"]}


def test_the_queue_is_labelled_skipped_and_taken_back(page, visit, server):
    model, keys = tickets(server), page.keyboard
    texts = ["parcel money", "a voucher please", "the app crashes", "hello there"]
    model.answers(texts, [*"abcd"])
    queue = model.call("GET", "review")["rows"]
    first, second = (queue[0]["id"], [each["y"] for each in queue[0]["probabilities"]])
    visit(model, "review")
    shown, review = page.locator(".subject .id"), panel(page, "Review")
    expect(shown).to_have_text(first)
    scored = model.call("GET", "quality")["all_time"]["count"] or 0

    keys.press("2")
    expect(review).to_contain_text("3 waiting · 1 done")
    assert model.predict([queue[0]["x"]]) == [second[1]]
    assert model.call("GET", "quality")["all_time"]["count"] == scored + 1

    keys.press("z")
    keys.type("tgfits\n")
    expect(panel(page, "Just now")).to_contain_text("Labelled “gfits”")
    keys.press("ArrowLeft")
    keys.type("tgifts\n")
    expect(panel(page, "Just now")).to_contain_text("Labelled “gifts”")
    assert model.status()["classes"] == ["delivery", "refund", "gifts"]

    skipped = shown.inner_text()
    keys.press("s")
    accepted, y = shown.inner_text(), page.locator("[data-chosen] .label").inner_text()
    keys.press("Enter")
    keys.press("e")
    confirm(page, "Erase")
    expect(review).to_contain_text("You skipped 1 row")
    assert labels(model) == {first: "gifts", accepted: y}
    keys.press("r")
    expect(shown).to_have_text(skipped)


def test_a_refused_label_is_reported_and_can_be_given_again(page, visit, server):
    model = tickets(server, classes=["delivery", "refund"])
    model.answers(["parcel money"], ["a"])
    visit(model, "review")
    expect(page.locator(".subject")).to_be_visible()
    page.keyboard.type("tspam\n")
    expect(page.get_by_role("alert")).to_contain_text('a was not saved. y "spam" is not one')
    press(page, "Go back to it")
    page.get_by_role("button", name="refund").click()
    expect(panel(page, "Review")).to_contain_text("Nothing is waiting")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert labels(model) == {"a": "refund"}


def test_suspects_are_relabelled_or_vouched_for(page, visit, server):
    model = tickets(server)
    wrong = ["where is my parcel now", "so where is my parcel"]
    model.teach(wrong, ["refund"] * 2, ["a", "b"], wait="settled")
    first, second = (row["id"] for row in model.memory(suspect=True))
    visit(model, "review")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.keyboard.press("w")
    expect(page.locator(".subject")).to_contain_text("suggest “delivery”")
    page.keyboard.type("1k")
    expect(page.get_by_text("No label looks wrong")).to_be_visible()
    expect(panel(page, "Just now")).to_contain_text("Kept “refund”")
    assert labels(model) == {first: "delivery", second: "refund"}
