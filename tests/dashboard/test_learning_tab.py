"""The Learning tab."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from dashboard.pages import FORGETFUL, SMALL, panel, poll_now
from servers import blobs


def as_percent(share):
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def test_curves_and_forgetting_show_the_servers_figures(page, visit, server):
    model = server.model(**FORGETFUL)
    x, y = blobs(4000, classes=2)
    for part in np.split(np.arange(4000), 4):
        model.teach(x[part], y[part])
    visit(model)
    bars = panel(page, "Forgetting").get_by_role("listitem")
    expect(bars).to_have_text(["0100%best 100%", "1100%best 100%"][:: -1 if y[0] else 1])

    model.teach(x[:1] + 9, [3])
    poll_now(page)
    expect(bars.last).to_have_text("3too few to tell (1 held out)")
    expect(panel(page, "Unit health")).to_contain_text("of 64")
    expect(panel(page, "Throughput")).to_contain_text(re.compile("a second[1-9]"))

    first = model.call("GET", "quality")["history"][0]
    panel(page, "Quality").get_by_role("img").focus()
    page.keyboard.press("Home")
    caption = panel(page, "Quality").locator("figure")
    expect(caption).to_contain_text(f"after {first['position']:,} exemplars")
    shown = [float(text.rstrip("%")) / 100 for text in caption.locator("b").all_inner_texts()]
    assert shown == pytest.approx([first["accuracy"], first["baseline_accuracy"]], abs=0.001)


def test_among_many_classes_the_most_forgotten_come_first(page, visit, server):
    model = server.model(**SMALL)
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


def test_a_lost_class_keeps_its_bar_and_its_alert_leads_to_the_tabs(page, visit, server):
    model, (x, y) = server.model(**SMALL), blobs(3000)
    names = np.array(["ant", "bee", "cat", "dog"])
    model.teach(x[:2000], names[y[:2000]])
    for part in np.split(np.arange(2000, 3000), 10):
        model.teach(x[part], names[np.maximum(y[part], 1)])
    page.set_viewport_size({"width": 340, "height": 500})
    visit(model)
    ant = panel(page, "Forgetting").get_by_role("listitem").filter(has_text="ant")
    expect(ant).to_have_text(re.compile(r"^ant lost[12]?\d%best (9\d|100)%$"))
    expect(page.get_by_text("1 class lost", exact=True)).to_be_visible()
    alert = panel(page, "Alerts").locator(".notice", has_text='Class "ant" is lost')
    expect(alert).not_to_contain_text(re.compile("GET|POST"))
    alert.get_by_role("link", name="See its classes").click()
    expect(panel(page, "What the memory holds")).to_be_in_viewport()


def test_recent_accuracy_has_one_value_after_a_small_batch_and_a_restore(page, visit, server):
    model, (x, y) = server.model(**SMALL), blobs(410, classes=2)
    for rows in np.split(np.arange(400), 2):
        model.teach(x[rows], y[rows])
    snapshot = model.call("POST", "snapshots")["id"]
    visit(model)

    def shown():
        poll_now(page)
        text = as_percent(model.status()["quality"]["accuracy"])
        expect(page.locator(".tile", has_text="Recent").locator(".figure")).to_have_text(text)
        expect(panel(page, "Quality").locator("b").first).to_have_text(text)
        expect(panel(page, "Figures").locator("td.number").first).to_have_text(text)
        return text

    before = shown()
    model.teach(x[400:], 1 - y[400:])
    assert shown() != before
    model.call("POST", f"snapshots/{snapshot}/restore")
    assert shown() == before


def taught_amounts(server, x, y):
    model = server.model("regression", **SMALL)
    for rows in np.split(np.arange(len(x)), 7):
        model.teach(x[rows], y[rows])
    return model


def test_an_outlier_leaves_the_scale_alone_and_all_time_is_not_called_recent(page, visit, server):
    x = blobs(700)[0]
    model = taught_amounts(server, x, np.where(np.arange(700) == 450, 1e9, x[:, 0]))
    visit(model)
    expect(panel(page, "Quality")).to_contain_text("Cut off at the top")
    assert float(panel(page, "Quality").locator("text.up").last.text_content()) < 100
    expect(page.locator(".tiles")).to_contain_text("Recent error")

    model.call("DELETE", "exemplars/1", by="position")  # which drops the recent scores
    poll_now(page)
    ever = f"{model.call('GET', 'quality')['all_time']['absolute_error']:,.0f}"
    expect(page.locator(".tiles")).to_contain_text(f"All-time error{ever}")
    expect(panel(page, "Figures").locator("td.number").nth(0)).to_have_text("\u2013")
    expect(panel(page, "Figures").locator("td.number").nth(1)).to_have_text(ever)
    expect(panel(page, "Quality").locator("b").first).to_have_text("\u2013")


def test_several_outputs_have_their_own_figures_and_one_headline(page, visit, server):
    x = blobs(700)[0]
    model = taught_amounts(server, x, x[:, :2] * [1, 1000])
    quality = model.call("GET", "quality")
    page.set_viewport_size({"width": 340, "height": 700})
    visit(model)
    headline = as_percent(quality["recent"]["relative_error"])
    expect(page.locator(".tiles")).to_contain_text(f"Recent relative error{headline}")
    expect(panel(page, "Quality").locator("b")).to_have_text([headline, "100%"])
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    errors = panel(page, "Outputs").locator("td:nth-child(2)").all_inner_texts()
    wanted = [each["recent"]["absolute_error"] for each in quality["outputs"]]
    assert [float(text.replace(",", "")) for text in errors] == pytest.approx(wanted, rel=0.001)
    panel(page, "Quality").get_by_role("img").focus()
    page.keyboard.press("Home")
    first = as_percent(quality["history"][0]["relative_error"])
    expect(panel(page, "Quality").locator("b").first).to_have_text(first)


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
