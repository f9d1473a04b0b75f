"""The fixture is what Label Studio 1.23.2 sent while a script drove its API, less its tokens."""

import copy
import json

import pytest

from servers import FIXTURES, ok, refused

SENT = json.loads((FIXTURES / "label-studio-1.23.2.json").read_text())
STILL = {"rehearsal": {"idle": False}, "network": {"hidden": [16]}}
TEXT = '<Text name="t" value="$text"/>'
CHOICES = '<Choices name="c" toName="t" {}><Choice value="1"/><Choice value="2"/></Choices>'


def sent(project, what):
    calls = SENT[project]
    return [copy.deepcopy(c["body"]) for c in calls if c["body"].get("action", c["route"]) == what]


def post(model, route, body):
    return model.request("POST", f"label-studio/{route}", body)


def replay(model, project):
    """Each prediction's results."""
    results = []
    for call in SENT[project]:
        reply = ok(post(model, call["route"], call["body"]))
        results += [reply["results"]] if call["route"] == "predict" else []
        model.request("GET", wait="learned")
    return results


def ask(model, config, *data):
    tasks = [{"id": id, "data": each} for id, each in enumerate(data)]
    body = {"label_config": f"<View>{config}</View>", "tasks": tasks}
    results = ok(post(model, "predict", body))["results"]
    return [found[0]["result"][0]["value"] if found else None for found in results]


def test_annotations_teach_changes_correct_and_deletions_erase(server):
    model = server.model(None)
    assert model.call("GET", "label-studio/health") == {"status": "UP"}
    untaught, ((changed,), _), *_ = replay(model, "single")
    assert untaught == [[]]
    choice = {"from_name": "team", "to_name": "message", "type": "choices"}
    assert changed["result"] == [choice | {"value": {"choices": ["technical"]}}]
    assert changed["score"] > 0.9
    now = ok(post(model, "setup", sent("single", "setup")[0]))["model_version"]
    assert now != changed["model_version"]  # or Label Studio would keep its old predictions

    held = {row["x"]["text"]: (row["y"], "corrected" in row) for row in model.memory()}
    assert held == {
        "I was charged twice": ("billing", False),
        "my parcel is late": ("delivery", False),
        "the app will not start": ("technical", True),
        "charged twice again": ("billing", False),
    }
    assert [field["name"] for field in model.status()["fields"]] == ["text"]  # `source` is hidden
    assert b"refund the second charge" not in server.files()

    (cleared,) = sent("single", "ANNOTATION_UPDATED")
    cleared["annotation"]["result"] = []
    ok(post(model, "webhook", cleared))
    assert "technical" not in [row["y"] for row in model.memory()]


@pytest.mark.parametrize(
    ("project", "task", "taught", "kind"),
    [
        ("several", "multilabel", [["billing", "technical"], ["delivery"]], "choices"),
        ("number", "regression", [2, 8.5], "number"),
        ("rating", "regression", [5, 1], "rating"),
    ],
)
def test_other_questions(server, project, task, taught, kind):
    model = server.model(task, **STILL)
    [[[prediction]]] = replay(model, project)
    assert [row["y"] for row in model.memory()] == taught
    data = sent(project, "predict")[0]["tasks"][0]["data"]
    (y,) = model.predict([data.get("job", data)])
    expected = min(round(y), 5) if kind == "rating" else pytest.approx(y)
    assert prediction["result"][0]["value"] == {kind: expected}


def test_a_model_taught_elsewhere_answers_within_the_projects_choices_and_range(server):
    model, texts = server.model(**STILL), ["one", "two", "three"]
    model.teach(texts, [1, 2, 3])
    ok(model.request("POST", "corrections", [{"x": x, "y": y} for y, x in enumerate(texts, 1)]))
    config = '<Text name="t" value="$body"/>' + CHOICES.format("")
    data = {"body": "two"}, {"other": "two"}, {"body": "three"}, {"body": "one"}
    assert ask(model, config, *data) == [{"choices": ["2"]}, None, None, {"choices": ["1"]}]
    event = sent("single", "ANNOTATION_CREATED")[0]
    event["annotation"]["result"][0]["value"]["choices"] = ["2"]
    ok(post(model, "webhook", event))
    assert model.status("learned")["classes"] == [1, 2, 3]

    amounts = server.model("regression", **STILL)
    amounts.teach(texts, [100, 101, 102])
    config = TEXT + '<Number name="n" toName="t" max="10"/>'
    assert ask(amounts, config, {"text": "one"}) == [{"number": 10}]


def test_a_change_teaches_a_model_that_has_no_memory_for_corrections(server):
    model = server.model(memory={"capacity": 0}, **STILL)
    ok(post(model, "webhook", sent("single", "ANNOTATION_UPDATED")[0]))
    assert model.status("learned")["classes"] == ["technical"]


def test_what_is_not_supported_is_said_in_the_answer_and_the_log(server):
    model = server.model(None)
    refused(post(model, "setup", sent("spans", "setup")[0]), 422, "not supported.*Labels")
    assert f"{model.name}': This labelling set-up is not supported" in server.log
    for config, cause in [
        ('<Image name="t" value="$image"/>' + CHOICES.format(""), "Image"),
        (TEXT + CHOICES.format("") + '<Rating name="r" toName="t"/>', "several questions"),
        (TEXT + CHOICES.format('perRegion="true"'), "perRegion"),
        (TEXT + CHOICES.format('value="$options"'), "not listed"),
        ('<Text name="t" value="$link" valueType="url"/>' + CHOICES.format(""), "fetches"),
        ('<Text name="t" value="fixed"/>' + CHOICES.format(""), "none of a task's data"),
        ("<Text", "not valid XML"),
    ]:
        refused(post(model, "setup", {"schema": f"<View>{config}</View>"}), 422, cause)
    refused(post(model, "setup", {"schema": "<!DOCTYPE a []><View/>"}), 422, "DOCTYPE")
    refused(post(model, "webhook", {"action": "ANNOTATION_CREATED"}), 422, "payload")
    refused(model.request("GET"), 404)
    setup = sent("single", "setup")[0]
    refused(post(server.model("regression"), "setup", setup), 409, "needs classification")
