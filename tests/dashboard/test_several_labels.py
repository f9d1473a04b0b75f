"""A multilabel model on each tab."""

from playwright.sync_api import expect

from dashboard.pages import SMALL, enter, panel, poll_now, press
from servers import blobs


def test_several_labels_are_corrected_reviewed_and_listed(page, visit, server):
    model, x = server.model("multilabel", **SMALL), {"text": "crash", "os": ["mac", "arm"]}
    model.teach([x, {"text": "login", "os": []}], [["bug"], ["auth", "a, b"]])
    visit(model, "try")
    page.get_by_label("os", exact=False).and_(page.locator("textarea")).fill("mac, arm")
    enter(page, "text", "crash")
    enter(page, "Right answer", "bug, ui")
    expect(page.locator(".verdict .label")).to_have_text(["bug", "ui"])
    press(page, "Remove bug")
    expect(page.locator(".verdict .label")).to_have_text(["ui"])
    assert model.predict([x]) == [["ui"]]

    (said,) = model.answers(["slow login"], ["q"])
    visit(model, "review")
    expect(page.locator(".subject")).to_contain_text("slow login")
    page.keyboard.type("1tspeed\n\n")
    expect(panel(page, "Just now")).to_contain_text("Labelled")
    wanted = {*said["y"], "speed"} ^ {said["probabilities"][0]["y"]}
    assert set(model.predict(["slow login"])[0]) == wanted

    visit(model, "memory")
    press(page, "Relabel #2")
    expect(page.get_by_label("Right answer")).to_have_value('["auth","a, b"]')
    enter(page, "Right answer", "[]")
    expect(page.get_by_text("Relabelled #2 as no labels")).to_be_visible()


def test_figures_are_dashes_until_there_are_some_and_each_label_has_a_bar(page, visit, server):
    model, (x, y) = server.model("multilabel", **SMALL), blobs(600, classes=2)
    sets = [[["bug"], ["bug", "ui"]][each] for each in y]
    model.teach(x[:1].tolist(), [["bug"]])
    visit(model)
    expect(page.locator(".tiles")).to_contain_text("Recent F1\u2013")
    expect(panel(page, "Labels").locator("tbody tr")).to_have_text(["bug1" + "\u2013" * 3])

    model.teach(x.tolist(), sets)
    poll_now(page)
    bars = panel(page, "Forgetting").get_by_role("listitem")
    expect(bars).to_have_text(["bug100%best 100%", "ui100%best 100%"])
    expect(panel(page, "Figures")).to_contain_text("Whole set right")
    visit(model, "memory")
    expect(panel(page, "What the memory holds")).to_contain_text("bug")
