"""The dashboard, driven in Chromium against real servers."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from proxy import nginx
from servers import blobs, eventually, failing_on, refused, skip_or_fail

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
NO_REPLAY = {"replay": 0, "idle": False}
MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("install Chromium to test the dashboard")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """Any script error, breach of the content policy or request to another host fails the test."""
    page, faults = browser.new_page(), []

    def check_request(request):
        if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", request.url):
            faults.append(request.url)

    page.on("request", check_request)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def visit(page):
    return lambda model, tab="": page.goto(f"{model.http.base_url}/#/{model.name}/{tab}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page, action):
    page.get_by_role("dialog").get_by_role("button", name=action, exact=True).click()


def enter(page, name, text):
    page.get_by_label(name).and_(page.locator("input, textarea")).fill(text)
    page.keyboard.press("Enter")


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def tickets(server, **options):
    model = server.model(**options)
    requests = {"delivery": "where is my parcel", "refund": "I want my money back"}
    rows = [(f"{text} {number}", y) for number in range(30) for y, text in requests.items()]
    model.teach(*zip(*rows, strict=True), wait="settled")
    return model


def test_files_come_with_a_strict_policy(server):
    for path, kind in {"/": "text/html", "/dashboard/main.js": "text/javascript"}.items():
        headers = server.http.get(path).headers
        assert headers["content-type"].startswith(kind)
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    refused(server.http.get("/dashboard/options.py"), 404)


def test_api_page_needs_nothing_from_elsewhere(page, server):
    page.goto(server.url)
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/v1/models/{name}/predictions")).to_be_visible()


def test_empty_server_then_a_model_then_a_lost_connection(page, start_server):
    server = start_server()
    page.goto(server.url)
    expect(page.get_by_text(f"--url {server.url}")).to_be_visible()
    model = tickets(server)
    expect(page.get_by_role("article", name=model.name)).to_contain_text("refund100%best 100%")
    page.get_by_role("link", name=model.name).click()
    page.get_by_role("link", name="Try").click()
    page.get_by_label("text").fill("money back")

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    server.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("refund")

    model.call("DELETE")
    expect(page.get_by_text("There is no such model")).to_be_visible()


def test_an_overview_of_many_models_loads_none_of_them(page, server):
    models, asked = [server.model() for _ in range(7)], []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(server.url)
    card = page.get_by_role("article", name=models[0].name)
    expect(card).to_contain_text("Not taught yet")
    models[0].teach([*"abc"], [*"abc"])
    expect(card).to_contain_text("Learned3")
    assert not [url for url in asked if "/quality" in url]


def test_keys(page, start_server):
    server = start_server(env={"EVERLEARN_API_KEY": "full", "EVERLEARN_READ_KEY": "read"})
    server.http.headers["Authorization"] = "Bearer full"
    page.goto(f"{server.url}/#/{tickets(server).name}/memory")
    enter(page, "Key", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")

    enter(page, "Key", "read")
    expect(panel(page, "Exemplars")).to_contain_text("read-only key cannot see")
    expect(panel(page, "What the memory holds")).to_contain_text("refund")
    page.get_by_role("link", name="Try").click()
    enter(page, "text", "my parcel")
    expect(panel(page, "Answer")).to_contain_text(re.compile("delivery.*read-only key"))
    expect(panel(page, "Answer").get_by_role("button")).to_have_count(0)

    press(page, "Lock")
    enter(page, "Key", "full")
    page.get_by_role("link", name="Memory").click()
    page.reload()
    expect(panel(page, "Exemplars")).to_contain_text("where is my parcel 0")


def test_a_refused_key_drops_all_that_the_page_holds(page, start_server):
    server = start_server(env={"EVERLEARN_API_KEY": "old"})
    server.http.headers["Authorization"] = "Bearer old"
    model = server.model()
    model.teach(["a private remark"], ["complaint"])
    page.goto(f"{server.url}/#/{model.name}/memory")
    enter(page, "Key", "old")
    expect(panel(page, "Exemplars")).to_contain_text("a private remark")
    page.get_by_role("button", name="Erase").click()
    expect(page.get_by_role("dialog")).to_be_visible()

    server.env["EVERLEARN_API_KEY"] = "new"
    server.restart()
    expect(page.get_by_text("This server needs a key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    server.kill()
    enter(page, "Key", "a guess")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert not re.search("private|complaint", page.content())


def test_both_pages_work_under_a_proxys_prefix(page, server, tmp_path):
    model = server.model()
    site = f"server {{ listen 8000; location /a/b/ {{ proxy_pass {server.url}/; }} }}"
    with nginx(tmp_path, site) as url:
        page.goto(f"{url}/a/b/#/{model.name}")
        expect(page.get_by_role("heading", name=model.name)).to_be_visible()
        page.get_by_role("link", name="API").click()
        page.get_by_text("/health", exact=True).click()
        press(page, "Try it out")
        with page.expect_response("**/health") as answered:
            press(page, "Execute")
        assert (answered.value.url, answered.value.status) == (f"{url}/a/b/health", 200)


def test_curves_and_forgetting_show_the_servers_figures(page, visit, server):
    model = server.model(rehearsal=NO_REPLAY)
    x, y = blobs(4000, classes=2)
    for part in np.split(np.arange(4000), 4):
        model.teach(x[part], y[part])
    visit(model)
    bars = panel(page, "Forgetting").get_by_role("listitem")
    expect(bars).to_have_text(["0100%best 100%", "1100%best 100%"][:: -1 if y[0] else 1])

    model.teach(x[:1] + 9, [3])
    expect(bars.last).to_have_text("3too few to tell (1 held out)")
    expect(panel(page, "Unit health")).to_contain_text("of 256")
    expect(panel(page, "Throughput")).to_contain_text(re.compile("a second[1-9]"))

    first = model.call("GET", "quality")["history"][0]
    panel(page, "Quality").get_by_role("img").focus()
    page.keyboard.press("Home")
    caption = panel(page, "Quality").locator("figure")
    expect(caption).to_contain_text(f"after {first['position']:,} exemplars")
    shown = [float(text.rstrip("%")) / 100 for text in caption.locator("b").all_inner_texts()]
    assert shown == pytest.approx([first["accuracy"], first["baseline_accuracy"]], abs=0.001)


def test_among_many_classes_the_most_forgotten_come_first(page, visit, server):
    model = server.model()
    model.teach([[float(y)] for y in range(150)], range(150))
    report = model.call("GET", "quality")  # with figures put in, as real ones take many rows
    for each in report["classes"]:
        now = {70: 0.25, 140: 0.5, 3: 0.8, 9: 0}.get(each["y"], 0.95)
        rows = 1 if each["y"] == 9 else 20  # one wrong answer is no slip
        each["forgetting"] |= {"held_out": rows, "now": now, "best": 0.95}
    page.route("**/quality?*", lambda route: route.fulfill(json=report))
    visit(model)
    chart = panel(page, "Forgetting")
    expect(chart.locator("li .label")).to_have_text(["70", "140", *"930124"])
    expect(chart.locator(".slipped")).to_have_text(["25%", "50%"])
    expect(chart.locator("li .lost").first).to_have_attribute("width", "70.00%")
    expect(chart.locator(".columns .main")).to_have_count(150)
    expect(page.get_by_text("2 classes slipped")).to_be_visible()


def test_many_classes_and_long_text_fit_a_phone(page, visit, server):
    model, rows = server.model(rehearsal=NO_REPLAY), range(300)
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
    visit(model, "snapshots")
    check_fit("By request")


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
    model = server.model()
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
    model = server.model("regression")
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
    enter(page, "Right answer", "2500.5")
    expect(page.get_by_text(re.compile("(now|still) answers"))).to_be_visible()
    assert [row["y"] for row in model.memory() if row["x"] == asked] == [2500.5]
    assert model.predict([asked])[0] > answer["y"] + 100


def test_regression_with_several_outputs(page, visit, server):
    model = server.model("regression")
    model.teach([[0.1], [0.2]], [[1.5, None], [2.5, 3.5]])
    visit(model, "memory")
    press(page, "Relabel #1")
    enter(page, "Right answer", "null, 4")
    press(page, "Try #1")
    expect(panel(page, "Answer").locator("tbody tr")).to_have_count(2)
    assert model.memory()[0]["y"] == [None, 4]
    visit(model)
    expect(panel(page, "Outputs").locator("tbody tr")).to_have_count(2)


@pytest.mark.parametrize("labels", [("7", "007"), (2**62, 2**62 + 1), (True, False)])
def test_relabelling_keeps_the_labels_type(page, visit, server, labels):
    model = server.model()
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
    enter(page, "Find", "3")  # an id, which must not be taken for that position
    expect(page.get_by_text("does not hold “3”")).to_be_visible()

    press(page, "Rebuild…")
    confirm(page, "Rebuild")
    expect(page.get_by_text("influence of erased exemplars")).to_have_count(0)
    assert not model.status()["erased_since_rebuild"]


def test_classes_are_merged_and_retired(page, visit, server):
    model = server.model()
    model.teach([*"abcd"], ["refund", "refnud", "spam/ham", ".."])
    visit(model, "memory")
    press(page, "Rename class refnud")
    enter(page, "New name", "refund")
    expect(page.get_by_text("“refnud” is merged into “refund”")).to_be_visible()
    press(page, "Retire class spam/ham")
    confirm(page, "Retire")
    expect(page.get_by_text("Retired “spam/ham”")).to_be_visible()
    press(page, "Retire class ..")
    confirm(page, "Retire")
    expect(page.get_by_role("alert")).to_contain_text("cannot address")
    assert [row["y"] for row in model.memory()] == ["refund", "refund", ".."]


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


def test_users_text_stays_text(page, visit, server):
    model, id = server.model(), f"a/../b?c#{MARKUP}"
    model.teach([{MARKUP: MARKUP}, {MARKUP: "b"}], [MARKUP, "b"], [id, None])
    model.call("POST", "snapshots", {"note": MARKUP})
    for tab in ("learning", "snapshots", "try", "memory"):
        visit(model, tab)
        expect(page.locator(f"[data-key$=' {tab}']")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
    press(page, f"Erase {id}")
    confirm(page, "Erase")
    eventually(lambda: len(model.memory()) == 1)


def test_polling_keeps_focus_and_typing_and_stops_when_hidden(page, visit, server):
    model, polls = tickets(server), []
    visit(model, "try")
    page.get_by_role("link", name="Snapshots").focus()
    page.keyboard.press("Tab")
    page.keyboard.type("where my")
    for _ in "my":
        page.keyboard.press("ArrowLeft")
    model.teach([{"text": "hello", "age": 3}], ["greeting"])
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
    page.on("request", lambda request: "/v1/models?" in request.url and polls.append(request))
    page.wait_for_timeout(1500)
    assert not polls
    with page.expect_request("**/v1/models?*"):
        set_hidden(False)


def test_set_aside_entries_and_a_fault(page, visit, start_server):
    server = start_server(prelude=failing_on(3))
    model = tickets(server)
    snapshot = model.call("POST", "snapshots")["id"]
    model.teach(["a", "b", "c"], ["refund"] * 3, wait="stored")
    visit(model)
    expect(page.get_by_text("Exemplars 61 to 63: ArithmeticError")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download them")
    assert [row["x"]["text"] for row in json.loads(download.value.path().read_text())] == [*"abc"]

    server.stop()
    with closing(sqlite3.connect(server.data / "everlearn.db")) as database, database:
        database.execute("UPDATE checkpoints SET state = x'00'")
    server.start()
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("is damaged")
    page.get_by_role("link", name="See its snapshots").click()
    press(page, f"Restore snapshot {snapshot}")
    confirm(page, "Restore")
    expect(page.get_by_text("Restored snapshot")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
