"""What all tabs share: a refused key, polling, faults, narrow screens and users' text."""

import json
import re
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from dashboard.pages import (
    FORGETFUL,
    MARKUP,
    SMALL,
    confirm,
    enter,
    panel,
    poll_now,
    press,
    tickets,
)
from proxy import nginx
from servers import eventually, failing_on, ok, refused


def test_files_come_with_a_strict_policy(server):
    for path, kind in {"/": "text/html", "/dashboard/main.js": "text/javascript"}.items():
        headers = server.http.get(path).headers
        assert headers["content-type"].startswith(kind)
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    refused(server.http.get("/dashboard/options.py"), 404)


def test_typing_outlasts_a_lost_connection_and_a_deleted_model_goes(page, visit, server):
    model = tickets(server)
    visit(model, "try")
    page.get_by_label("text").fill("money back")
    page.context.set_offline(True)
    poll_now(page)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)  # it keeps trying by itself
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("refund")

    model.call("DELETE")
    poll_now(page)
    expect(page.get_by_text("There is no such model")).to_be_visible()


def test_a_refused_key_drops_all_that_the_page_holds(page, visit, keyed_server):
    model = keyed_server.model(**SMALL)
    model.teach(["a private remark"], ["complaint"])
    wanted = {"name": "leaver", "models": [model.name], "role": "manage"}
    key = ok(model.http.post("/v1/keys", json=wanted))
    visit(model, "memory")
    enter(page, "Key", key["key"])
    expect(panel(page, "Exemplars")).to_contain_text("a private remark")
    page.get_by_role("button", name="Erase").click()
    expect(page.get_by_role("dialog")).to_be_visible()

    ok(model.http.delete(f"/v1/keys/{key['id']}"))
    expect(page.get_by_text("This server needs a key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    page.context.set_offline(True)  # so that no refusal hides what the page may still hold
    enter(page, "Key", "a guess")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert not re.search("private|complaint", page.content())


def test_both_pages_work_under_a_proxys_prefix_and_need_no_other_host(page, server, tmp_path):
    model = server.model(**SMALL)
    site = f"server {{ listen 8000; location /a/b/ {{ proxy_pass {server.url}/; }} }}"
    with nginx(tmp_path, site) as url:
        page.goto(f"{url}/a/b/#/{model.name}")
        expect(page.get_by_role("heading", name=model.name)).to_be_visible()
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/v1/models/{name}/predictions")).to_be_visible()
        page.get_by_text("/health", exact=True).click()
        press(page, "Try it out")
        with page.expect_response("**/health") as answered:
            press(page, "Execute")
        assert (answered.value.url, answered.value.status) == (f"{url}/a/b/health", 200)


def test_many_classes_and_long_text_fit_a_phone(page, visit, server):
    model, rows = server.model(**FORGETFUL), range(300)
    x = [{"f" * 200: f"{row}" * 200, "size": row} for row in rows]
    model.teach(x, [f"{row % 150}" * 80 for row in rows], [f"{row}" * 80 for row in rows])
    model.teach(x[:9], ["0" * 80] * 9)
    model.call("POST", "snapshots", {"note": "n" * 256})
    page.set_viewport_size({"width": 340, "height": 700})

    def check_fit(sign):
        expect(page.get_by_text(sign).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 340

    visit(model)
    press(page, "Show all 150")
    expect(panel(page, "Forgetting").get_by_role("listitem")).to_have_count(150)
    check_fit("Lost since its best")
    visit(model, "memory")
    check_fit("Relabel")
    page.get_by_role("button", name="Try").first.click()
    check_fit("Similar exemplars")
    visit(model, "uploads")
    check_fit("positions 1 to")
    visit(model, "snapshots")
    check_fit("By request")
    model.answers([{"f" * 200: "n" * 900}], ["w" * 200])
    visit(model, "review")
    check_fit("Another answer")


def test_users_text_stays_text(page, visit, server):
    model, id = server.model(**SMALL), f"a/../b?c#{MARKUP}"
    model.teach([{MARKUP: MARKUP}, {MARKUP: "b"}], [MARKUP, "b"], [id, None])
    model.call("POST", "snapshots", {"note": MARKUP})
    model.answers([{MARKUP: f"{MARKUP} too"}], [MARKUP])
    for tab in ("learning", "snapshots", "try", "review", "memory"):
        visit(model, tab)
        expect(page.locator(f"[data-key$=' {tab}']")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
    press(page, f"Erase {id}")
    confirm(page, "Erase")
    eventually(lambda: len(model.memory()) == 1)


def test_polling_keeps_focus_and_typing_and_stops_when_hidden(new_page, server):
    page, model = new_page, tickets(server)
    page.clock.install()
    page.goto(f"{server.url}/#/{model.name}/try")
    page.get_by_role("link", name="Snapshots").focus()
    page.keyboard.press("Tab")
    page.keyboard.type("where my")
    for _ in "my":
        page.keyboard.press("ArrowLeft")
    model.teach([{"text": "hello", "age": 3}], ["greeting"])
    page.clock.run_for(1000)
    expect(page.get_by_label("age")).to_be_visible()
    page.keyboard.type("is ")
    expect(page.get_by_role("textbox", name="text")).to_have_value("where is my")

    def set_hidden(hidden):
        page.evaluate(
            """(value) => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    set_hidden(True)
    page.evaluate(
        """() => {
            const send = fetch;
            window.polls = 0;
            window.fetch = (url, request) => {
                window.polls += url.startsWith("v1/models?");
                return send(url, request);
            };
        }"""
    )
    page.clock.run_for(5000)
    assert page.evaluate("polls") == 0
    with page.expect_request("**/v1/models?*"):
        set_hidden(False)


def test_a_new_server_sets_entries_aside_and_comes_back_with_a_fault(page, visit, start_server):
    server = start_server(prelude=failing_on(3))
    page.goto(f"{server.url}/#/")
    expect(page.get_by_text(f"--url {server.url}")).to_be_visible()
    model = tickets(server)
    poll_now(page)
    expect(page.get_by_role("article", name=model.name)).to_contain_text("refund100%best 100%")
    snapshot = model.call("POST", "snapshots")["id"]
    model.teach(["a", "b", "c"], ["refund"] * 3, wait="stored")
    eventually(lambda: model.status()["set_aside"])
    visit(model)
    expect(page.get_by_text("Exemplars 61 to 63: ArithmeticError")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download them")
    assert [row["x"]["text"] for row in json.loads(download.value.path().read_text())] == [*"abc"]

    press(page, "Dismiss")
    page.reload()
    expect(page.get_by_role("heading", name=model.name)).to_be_visible()
    expect(page.get_by_text(re.compile("set aside|Needs attention"))).to_have_count(0)
    model.teach(["d", "e", "f"], ["refund"] * 3, wait="stored")
    eventually(lambda: model.status()["set_aside"][1:])
    poll_now(page)
    expect(page.locator(".notice li")).to_contain_text(["Exemplars 64 to 66"])
    expect(page.locator(".notice li")).to_have_count(1)
    visit(model, "uploads")
    press(page, "Show dismissed set-aside entries")
    expect(page.locator(".notice li")).to_have_count(2)

    server.stop()
    poll_now(page)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    with closing(sqlite3.connect(server.data / "everlearn.db")) as database, database:
        database.execute("UPDATE checkpoints SET state = x'00'")
    server.start()
    visit(model)
    expect(page.get_by_role("alert")).to_contain_text("is damaged")
    page.get_by_role("link", name="See its snapshots").click()
    press(page, f"Restore snapshot {snapshot}")
    confirm(page, "Restore")
    expect(page.get_by_text("Restored snapshot")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
