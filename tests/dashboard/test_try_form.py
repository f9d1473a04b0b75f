"""The Try form takes dates and amounts as people type them, and agrees with the command line."""

import pytest
from playwright.sync_api import expect

from dashboard.pages import SMALL
from everlearn.cli.reading import iso_dates, spellings


@pytest.fixture
def form(page, visit):
    """Types into a model's form, and gives the input that is sent or the refusal that is shown."""

    class Form:
        def open(self, model):
            visit(model, "try")
            return page

        def sends(self, name, text):
            with page.expect_response("**/predictions?*") as sent:
                self._enter(name, text)
            expect(page.locator(".answer:not(.stale) .verdict")).to_be_visible()
            page.get_by_label(name).fill("")
            return sent.value.request.post_data_json["x"][name]

        def refuses(self, name, text, reason):
            self._enter(name, text)
            expect(page.get_by_role("alert")).to_contain_text(reason)
            page.get_by_label(name).fill("")

        def _enter(self, name, text):
            page.get_by_label(name).fill(text)
            page.keyboard.press("Enter")

    return Form()


def test_the_memory_shows_which_fields_hold_dates(server, form):
    model = server.model(**SMALL)
    model.teach([{"when": "2026-01-05", "price": 3, "remark": "hi"}], ["a"])
    page = form.open(model)
    assert form.sends("when", "14/03/2026") == "2026-03-14"
    assert form.sends("remark", "14/03/2026") == "14/03/2026"
    assert form.sends("price", "1,234.50") == 1234.5
    form.refuses("when", "04/03/2026", "could be 4 March 2026 or 3 April 2026")
    form.refuses("when", "tomorrow", "is not a date")
    form.refuses("price", "12%", "taught plain numbers")
    page.get_by_label("price").fill("450.000")
    expect(page.get_by_text("read as 450")).to_be_visible()


def test_the_form_reads_as_the_taught_file_was_read(server, form, tmp_path):
    model, file = server.model(**SMALL), tmp_path / "rows.csv"
    file.write_text("when;share;gross;y\n13/03/2026;12,5%;$2M;a\n", encoding="utf-8")
    server.command("teach", model.name, file, "--target", "y", "--missing=-999")
    page = form.open(model)
    assert form.sends("when", "04/03/2026") == "2026-03-04"
    assert form.sends("share", "7,5 %") == 7.5
    assert form.sends("gross", "1,5K") == 1500
    form.refuses("gross", "€5", "taught $")
    form.refuses("gross", "1.234", "could be 1234 or 1.2340")
    page.get_by_label("share").fill("-999")
    expect(page.get_by_text("read as no value")).to_be_visible()


def test_the_page_and_the_command_line_agree_on_spellings(server, page):
    page.goto(f"{server.url}/#/-")
    days = ["31.1.2024", "31/01/24 2:30 pm", "Jan 5th, 2024", "5-Jan-24", "20240131", "2024/1/5"]
    days += ["Tue, 19 Mar 2024 22:10:00 -0800 (PST)", "3:16 PM", "30/02/2024", "March 2024"]
    script = "async (all) => { const m = await import('./dashboard/dates.js'); "
    found = page.evaluate(script + "return all.map((t) => m.datesOf(t, 'day-first')[0]) }", days)
    assert found == [iso_dates.iso(text, day_first=True) for text in days]
    amounts = ["1,234.50", "1 234.5", "($7.00)", "-$2", "$56.7M", "5 EUR", "1e-3", ".5", "1,23,456"]
    script = script.replace("dates", "values")
    found = page.evaluate(script + "return all.map((t) => m.readNumber(t)) }", amounts)
    assert found == [spellings.number(text, ".", scaled=True) for text in amounts]
