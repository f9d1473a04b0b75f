"""The Snapshots tab."""

from playwright.sync_api import expect

from dashboard.pages import SMALL, confirm, enter, panel, poll_now, press, spoiled, tickets
from servers import blobs


def test_snapshots_are_taken_restored_and_undone(page, visit, server):
    model = tickets(server)
    visit(model, "snapshots")
    expect(page.get_by_text("no snapshots yet")).to_be_visible()
    enter(page, "Note", "good")
    expect(page.get_by_text("Took snapshot")).to_be_visible()
    (snapshot,) = model.call("GET", "snapshots")["snapshots"]
    model.teach(["nonsense", "more nonsense"], ["junk", "junk"])

    press(page, f"Restore snapshot {snapshot['id']}")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(
        ["It undoes 2 exemplars.", "Classes that go: “junk”."]
    )
    confirm(page, "Restore")
    expect(page.get_by_text("undid 2 exemplars")).to_be_visible()
    assert "junk" not in model.status()["classes"]
    rows = panel(page, "Snapshots").locator("tbody tr")
    expect(rows).to_contain_text(["62 exemplars, 3 classes", "60 exemplars, 2 classes"])
    press(page, "Undo the restore…")
    expect(page.get_by_role("dialog")).to_contain_text("Classes that return: “junk”")
    confirm(page, "Restore")
    expect(page.get_by_text("brought back 2")).to_be_visible()
    assert len(model.memory(y="junk")) == 2

    press(page, f"Delete snapshot {snapshot['id']}")
    confirm(page, "Delete")
    expect(page.get_by_text("Deleted snapshot")).to_be_visible()
    expect(page.get_by_text("good")).to_have_count(0)


def test_a_restore_whose_answer_is_lost_is_not_done_twice(page, visit, server):
    model = server.model(**SMALL)
    model.teach(["a", "b"], ["good", "fine"])
    snapshot = model.call("POST", "snapshots")["id"]
    model.teach(["c"], ["junk"])
    visit(model, "snapshots")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    def confirm_twice(meanwhile):
        page.route("**/restore?*", lose_the_answer, times=1)
        confirm(page, "Restore")
        expect(page.get_by_role("dialog")).to_contain_text("does not answer")
        model.teach([meanwhile], ["good"])
        confirm(page, "Restore")
        expect(page.get_by_text("it was not sent again")).to_be_visible()
        return [row["x"]["text"] for row in model.memory()]

    press(page, f"Restore snapshot {snapshot}")
    assert confirm_twice("d") == [*"abd"]
    press(page, "Undo the restore…")
    assert confirm_twice("e") == [*"abce"]


def test_serving_is_pinned_compared_and_released(page, visit, server):
    model = spoiled(server)
    snapshot = model.call("POST", "snapshots")["id"]
    visit(model, "snapshots")
    press(page, f"Serve snapshot {snapshot}")
    confirm(page, "Serve")
    expect(page.get_by_text("Being served")).to_be_visible()
    expect(page.get_by_role("button", name=f"Delete snapshot {snapshot}")).to_have_count(0)
    for seed in 1, 2:
        model.teach(*blobs(50, classes=2, seed=seed))
    poll_now(page)
    expect(panel(page, "Serving")).to_contain_text("the same 100 new rows")
    figures = model.call("GET", "quality")["serving"]
    right = [f"{figures[weights]['right']:.0%}" for weights in ("served", "learning")]
    cells = panel(page, "Serving").locator("td.number")
    assert cells.all_inner_texts()[:4] == ["950", "1,050", *right]

    for text, serving in {"new weights if better": "if-better", "the newest": "live"}.items():
        press(page, f"Serve {text}…")
        confirm(page, "Serve")
        expect(page.get_by_role("button", name=f"Serve {text}…")).to_have_count(0)
        expect(page.get_by_text("Changed what is served")).to_be_visible()
        assert model.status()["spec"]["serving"] == serving
    expect(cells).to_have_count(0)
