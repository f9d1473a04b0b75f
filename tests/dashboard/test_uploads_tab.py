"""From an alert on the first page to undoing the upload that caused it."""

from playwright.sync_api import expect

from dashboard.pages import confirm, panel, press, spoiled


def test_a_bad_upload_is_found_undone_and_brought_back(page, server):
    model = spoiled(server)
    page.goto(f"{server.url}/#/")
    card = page.get_by_role("article", name=model.name)
    expect(card).to_contain_text("Needs attention")
    expect(card).to_contain_text("Contradiction: Rows 801 to 950 agreed")
    share = f"{model.call('GET', 'uploads')['uploads'][0]['agreement']:.0%}"
    expect(card).to_contain_text(f"agreed with the model {share} of the time")
    card.get_by_role("link").click()
    panel(page, "Alerts").get_by_role("link", name="See its uploads").first.click()

    rows = panel(page, "Recent uploads").locator("tbody tr")
    expect(rows.filter(has_text="Suspect")).to_contain_text(["150 exemplars"])
    press(page, "Undo positions 801 to 950")
    page.get_by_label("From position").fill("901")
    confirm(page, "Undo")
    expect(rows.first).to_contain_text("50 undone")
    press(page, "Undo positions 801 to 950")
    confirm(page, "Undo")
    expect(page.get_by_text("Undid 100 rows: 100 exemplars left the memory")).to_be_visible()
    expect(rows.first.get_by_role("button")).to_have_count(0)
    expect(panel(page, "Alerts")).to_have_count(0)
    assert model.status()["memory"]["size"] == 800

    press(page, "Reverse the undo…")
    expect(page.get_by_role("dialog")).to_contain_text("It brings back 100 exemplars")
    confirm(page, "Restore")
    expect(rows.first).to_contain_text("50 undone")
