"""The first page, with no models and with many."""

import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from dashboard.pages import FORGETFUL, MARKUP, SMALL, confirm, enter, poll_now, press, spoiled
from servers import blobs, clean_environment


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


def test_among_300_models_the_gravest_come_first_and_none_is_loaded(page, start_server):
    server = start_server()
    for number in range(297):
        server.model(name=f"m{number:03}")
    server.model(name="m150-case", **SMALL).teach([*"ab"], [f"{MARKUP} a", f"{MARKUP} A"])
    forgetful, x = server.model("multilabel", "m200-forgetful", **FORGETFUL), blobs(6000, 1)[0]
    x[2000:, 0] += 1.5
    forgetful.teach(x[:2000].tolist(), [["old"]] * 2000)
    forgetful.teach(x[2000:].tolist(), [["new"]] * 4000)
    worst = spoiled(server, name="z-spoiled")

    page.goto(server.url)
    expect(page.get_by_text("3 of 300 need attention")).to_be_visible()
    cards = page.locator("article")
    names = cards.locator("h2").all_inner_texts()
    assert names[:4] == ["z-spoiled", "m150-case", "m200-forgetful", "m000"]
    expect(cards.first).to_contain_text(worst.status()["alerts"][0]["detail"])
    expect(cards.nth(1)).to_contain_text("differ only in case")
    expect(cards.nth(2)).to_contain_text('Class "old" has slipped')
    expect(page.locator("main img")).to_have_count(0)
    poll_now(page)
    asked = page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
    assert {url.split("/v1/")[1] for url in asked if "/v1/" in url} == {"models?"}
