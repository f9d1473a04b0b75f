"""The Learning tab."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from dashboard.pages import NO_REPLAY, SMALL, panel, poll_now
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
    poll_now(page)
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
    report["classes"][140]["lost"] = True
    page.route("**/quality?*", lambda route: route.fulfill(json=report))
    visit(model)
    chart = panel(page, "Forgetting")
    expect(chart.locator("li .label")).to_have_text(["70", "140", *"930124"])
    expect(chart.locator(".slipped")).to_have_text(["25%", "50%"])
    expect(chart.locator("li .lost").first).to_have_attribute("width", "70.00%")
    expect(chart.locator(".columns .main")).to_have_count(150)
    expect(chart.locator("li").nth(1)).to_contain_text("140 lost")
    expect(page.get_by_text("1 class lost, 1 class slipped")).to_be_visible()


def test_recent_accuracy_has_one_value_after_a_small_batch_and_a_restore(page, visit, server):
    model, (x, y) = server.model(**SMALL), blobs(410, classes=2)
    for rows in np.split(np.arange(400), 2):
        model.teach(x[rows], y[rows])
    snapshot = model.call("POST", "snapshots")["id"]
    visit(model)

    def shown():
        poll_now(page)
        text = f"{100 * model.status()['quality']['accuracy']:.1f}".removesuffix(".0") + "%"
        expect(page.locator(".tile", has_text="Recent").locator(".figure")).to_have_text(text)
        expect(panel(page, "Quality").locator("b").first).to_have_text(text)
        expect(panel(page, "Figures").locator("td.number").first).to_have_text(text)
        return text

    before = shown()
    model.teach(x[400:], 1 - y[400:])
    assert shown() != before
    model.call("POST", f"snapshots/{snapshot}/restore")
    assert shown() == before


def test_each_output_has_its_figures_and_an_outlier_leaves_the_scale_alone(page, visit, server):
    model, x = server.model("regression", **SMALL), blobs(700)[0]
    y = x[:, :2] * [1, 2]
    y[450, 1] = 1e9
    for rows in np.split(np.arange(700), 7):
        model.teach(x[rows], y[rows])
    page.set_viewport_size({"width": 340, "height": 700})
    visit(model)
    expect(panel(page, "Quality")).to_contain_text("Cut off at the top")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert float(panel(page, "Quality").locator("text.up").last.text_content()) < 100
    expect(page.locator(".tiles").first).to_contain_text("Relative error")
    errors = panel(page, "Outputs").locator("td:nth-child(2)").all_inner_texts()
    wanted = [each["recent"]["absolute_error"] for each in model.call("GET", "quality")["outputs"]]
    assert [float(text.replace(",", "")) for text in errors] == pytest.approx(wanted, rel=0.001)


def test_a_rare_class_has_areas_calibration_and_low_thresholds(page, visit, server):
    model, x = server.model(**SMALL), blobs(1000)[0]
    is_fraud = x[:, 0] > np.quantile(x[:, 0], 0.97)
    for rows in np.split(np.arange(1000), 2):
        model.teach(x[rows], is_fraud[rows])
    rare = model.call("GET", "quality")["rare_class"]
    visit(model)
    expect(panel(page, "Rarest class")).to_contain_text(f"ROC area{rare['roc_area']:.3f}")
    expect(panel(page, "Calibration").locator("tbody tr")).to_have_count(len(rare["calibration"]))
    panel(page, "Rarest class").get_by_role("img").focus()
    for key in ["Home", *["ArrowRight"] * 5]:
        page.keyboard.press(key)
    expect(panel(page, "Rarest class")).to_contain_text("from a probability of 0.0035")
    (point,) = (each for each in rare["thresholds"] if each["p"] == 0.0035)
    texts = panel(page, "Rarest class").locator(".legend b").all_inner_texts()
    wanted = [100 * point[figure] for figure in ("recall", "precision", "flagged")]
    assert [float(text.rstrip("%")) for text in texts] == pytest.approx(wanted, rel=0.01)
