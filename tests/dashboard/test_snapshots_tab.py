"""The Snapshots tab."""

from playwright.sync_api import expect

from dashboard.pages import confirm, enter, press, tickets


def test_snapshots_are_taken_restored_and_undone(page, visit, server):
    model = tickets(server)
    visit(model, "snapshots")
    expect(page.get_by_text("no snapshots yet")).to_be_visible()
    enter(page, "Note", "good")
    expect(page.get_by_text("Took snapshot")).to_be_visible()
    (snapshot,) = model.call("GET", "snapshots")["snapshots"]
    model.teach(["nonsense", "more nonsense"], ["junk", "junk"])

    press(page, f"Restore snapshot {snapshot['id']}")
    confirm(page, "Restore")
    expect(page.get_by_text("undid 2 exemplars")).to_be_visible()
    assert "junk" not in model.status()["classes"]
    press(page, "Undo the restore")
    expect(page.get_by_text("brought back 2")).to_be_visible()
    assert len(model.memory(y="junk")) == 2

    press(page, f"Delete snapshot {snapshot['id']}")
    confirm(page, "Delete")
    expect(page.get_by_text("Deleted snapshot")).to_be_visible()
    expect(page.get_by_text("good")).to_have_count(0)
