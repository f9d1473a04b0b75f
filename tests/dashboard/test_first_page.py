"""The first page, with no models and with many."""

import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from dashboard.pages import MARKUP, SMALL, confirm, enter, poll_now, press
from servers import clean_environment


def test_the_empty_pages_commands_work_in_order(page, keyed_server, tmp_path):
    page.goto(keyed_server.url)
    enter(page, "Key", "full")
    expect(page.get_by_text("No models yet")).to_be_visible()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = clean_environment() | {"PATH": path, "EVERLEARN_API_KEY": "full", "no_proxy": "*"}

    def run(step):
        command = ["sh", "-ec", page.locator("pre").nth(step).inner_text()]
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True)

    run(0)
    poll_now(page)
    expect(page.get_by_role("article", name="tickets")).to_be_visible()
    run(1)
    assert '"y":"refund"' in run(2)
    assert '"deleted"' in run(3)


def test_a_model_is_deleted_after_asking(page, visit, server):
    model = server.model(**SMALL)
    visit(model)
    press(page, "Delete model…")
    assert model.request("GET").status_code == 200
    confirm(page, "Delete")
    expect(page).to_have_url(f"{server.url}/#/")
    assert model.request("GET").status_code == 404


def test_among_300_models_the_gravest_come_first_and_none_is_loaded(page, server):
    model, asked = server.model(**SMALL), []
    model.teach(["a", "b"], [f"{MARKUP} spam", f"{MARKUP} SPAM"])
    status = model.status()  # copied, as 300 real models would take too long to make
    models = [status | {"name": f"m{n:03}", "alerts": []} for n in range(300)]
    models[150]["alerts"], models[299]["fault"] = status["alerts"], "Its checkpoint is damaged."
    page.route("**/v1/models?*", lambda route: route.fulfill(json={"models": models}))
    page.on("request", lambda request: asked.append(request.url))
    page.goto(server.url)
    expect(page.get_by_text("2 of 300 need attention")).to_be_visible()
    cards = page.locator("article")
    assert cards.locator("h2").all_inner_texts()[:3] == ["m299", "m150", "m000"]
    expect(cards.first).to_contain_text("Fault: Its checkpoint is damaged.")
    expect(cards.nth(1)).to_contain_text(status["alerts"][0]["detail"])
    expect(page.locator("main img")).to_have_count(0)
    assert not [url for url in asked if "/v1/models/" in url]
