"""The Learning tab."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from dashboard.pages import NO_REPLAY, panel
from servers import blobs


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
