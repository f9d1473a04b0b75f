"""Records and text as users send them, through a real server."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from servers import refused

TICKETS = {
    "billing": [
        "refund my invoice",
        "the invoice is wrong",
        "请给我退款",
        "charged twice, refund it",
    ],
    "access": ["reset my password", "password will not work", "我忘记密码了", "cannot log in"],
}


def teach_tickets(model):
    pairs = [(text, team) for team, texts in TICKETS.items() for text in texts]
    model.teach(*map(list, zip(*pairs, strict=True)), wait="settled")
    return model


@pytest.fixture(scope="module")
def tickets(server):
    return teach_tickets(server.model())


def test_text_carries_to_new_wording_misspellings_and_other_scripts(tickets):
    asked = ["REFUNDS please", "invoicee", "退款", "forgot pasword", "密码错误"]
    assert tickets.predict(asked) == ["billing"] * 3 + ["access"] * 2


def test_a_field_never_taught_changes_no_answer(tickets):
    extra = {"text": "my invoice", "note": "password", "age": 1e9, "nested": {"a": 1}}
    assert tickets.answers([extra]) == tickets.answers(["my invoice"])


def test_nested_objects_are_fields_and_long_text_is_cut(server):
    model, long = server.model(), "word " * 30_000
    model.teach([{"to": {"town": "Leeds", "at": {"n": 1}}, "text": long}], ["a"])
    model.teach([{"to.town": "York", "to": None}], ["b"], wait="settled")
    assert [row["x"] for row in model.memory(y="a")] == [
        {"to.town": "Leeds", "to.at.n": 1, "text": long[:100_000]}
    ]
    assert model.answers([{"to": {"town": "York"}}]) == model.answers([{"to.town": "York"}])
    twice = {"to": {"town": "a"}, "to.town": "b"}
    refused(model.send("predictions", ["a", twice]), 422, "Row 2: .*'to.town' is given both")
    refused(model.send("predictions", [{"a" * 300: {"b": 1}}]), 422, "over 200 characters")


def test_a_misspelt_field_and_a_changed_type_are_refused_by_name(tickets):
    refused(tickets.send("predictions", [{"txet": "hello"}]), 422, "'text'")
    before = tickets.status()["position"]
    reply = tickets.send("exemplars", [{"text": "a", "n": 1}, {"text": 7}], ["billing"] * 2)
    refused(reply, 422, "'text' is a number")
    assert tickets.status()["position"] == before
    refused(tickets.send("predictions", [{"n": 1}]), 422, "no field that the model knows")


def test_explain_gives_similar_exemplars_and_novelty(tickets):
    known, strange = tickets.answers(["reset my password now", "zebras graze at dawn"], explain=2)
    assert known["similar"][0]["x"] == {"text": "reset my password"}
    assert known["similar"][0]["similarity"] > known["similar"][1]["similarity"]
    assert known["novelty"] < 0.1 < strange["novelty"]


def test_fields_come_and_go_and_survive_a_crash(start_server):
    running, rng = start_server(), np.random.default_rng(0)
    model, sizes = running.model(), rng.uniform(-1, 1, 300).tolist()
    model.teach([{"size": size} for size in sizes], ["big" if s > 0 else "small" for s in sizes])
    colours = rng.choice(["red", "blue"], 300).tolist()
    model.teach([{"colour": c, "at": [s, 1]} for c, s in zip(colours, sizes, strict=True)], colours)
    fingerprint = model.status("settled")["fingerprint"]
    asked = [{"size": 0.7}, {"size": -0.7}, {"colour": "red", "at": [0, 1]}]
    answers = model.answers(asked)
    assert [answer["y"] for answer in answers] == ["big", "small", "red"]
    running.restart()
    assert model.status("settled")["fingerprint"] == fingerprint
    assert model.answers(asked) == answers


def test_null_differs_from_zero(server):
    model, rows = server.model(), [{"a": 1, "b": 0}, {"a": 1, "b": None}]
    model.teach(rows, ["zero", "missing"], wait="settled")
    assert model.predict([*rows, {"a": 1}]) == ["zero", "missing", "missing"]


def test_heavy_tailed_amounts_need_no_transforming(server):
    amounts = np.exp(4 + 3 * np.random.default_rng(0).standard_normal(3000))
    rows, small = [{"amount": amount} for amount in amounts.tolist()], amounts < 5
    model = server.model()
    model.teach(rows[:2000], small[:2000].tolist())
    assert model.accuracy(rows[2000:], small[2000:]) > 0.96


def test_times_bring_their_hour_and_weekday(server):
    minutes = np.sort(np.random.default_rng(0).integers(600_000, size=3000)).tolist()
    times = [datetime(2023, 1, 1) + timedelta(minutes=minute) for minute in minutes]
    rows = [{"at": time.isoformat()} for time in times]
    at_work = [time.weekday() < 5 and 9 <= time.hour < 17 for time in times]
    model = server.model()
    model.teach(rows[:2500], at_work[:2500])
    assert model.accuracy(rows[2500:], at_work[2500:]) > 0.95


def test_categories_work_for_regression(server):
    prices, rng = {"small": 1e3, "medium": 5e3, "large": 2e4}, np.random.default_rng(0)
    sizes = rng.choice(list(prices), 500).tolist()
    model = server.model("regression")
    model.teach([{"size": size} for size in sizes], [prices[s] for s in sizes], wait="settled")
    told = model.predict([{"size": size} for size in prices])
    assert told == pytest.approx(list(prices.values()), abs=600)
