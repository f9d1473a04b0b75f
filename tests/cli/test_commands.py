"""The other commands that talk to a server, and what all of them share."""

import io
import json
import re
import sys

import pytest

from cli.sheets import EXAMPLES, SMALL, rows_of, saved
from servers import Failed, free_port


def test_from_a_file_to_predictions_and_a_correction(server, run):
    name = server.model(task=None).name
    taught = server.command("teach", name, EXAMPLES / "tickets.csv", "--target", "team")
    assert f"Taught 120 rows to the new classification model {name}" in taught.stdout
    piped = (EXAMPLES / "new-tickets.csv").read_text()
    rows = rows_of(server.command("predict", name, "-", input=piped).stdout)
    assert list(rows[0]) == ["id", "message", "prediction", "confidence"]
    assert [row["prediction"] for row in rows[:4]] == [
        "billing",
        "technical",
        "account",
        "delivery",
    ]
    assert "now says 'billing'" in run("correct", name, rows[4]["message"], "--to", "billing").out
    assert name in run("status").out and "'message' (string)" in run("status", name).out
    assert json.loads(run("status", name, "--json").out)["position"]["stored"] == 121


def test_a_correction_replaces_the_wrong_answer(server, run):
    model = server.model(**SMALL)
    file = saved("key,n,note,y\nk1,1,red,a\nk2,2,green,b\n,3,blue,a\n")
    run("teach", model.name, file, "--target", "y", "--id", "key")
    run("predict", model.name, saved("key,n,note\nk9,9,teal\n"), "--id", "key")
    run("correct", model.name, "--id", "k1", "--to", "b")
    run("correct", model.name, "--id", "k9", "--to", "a")
    run("correct", model.name, "N=3", "note=blue", "--to", "b")
    run("correct", model.name, "n=2", "note=green", "--to", "a")
    answers = {(row["x"]["note"], row["y"]) for row in model.memory()}
    assert answers == {("red", "b"), ("teal", "a"), ("blue", "b"), ("green", "a")}
    with pytest.raises(Failed, match="'nte' names no field"):
        run("correct", model.name, "nte=red", "--to", "a")
    with pytest.raises(Failed, match="the model has the class 'a'"):
        run("correct", model.name, "--id", "k1", "--to", "A")


def test_a_resumed_upload_that_stops_at_once_is_not_sent_back_to_line_1(server, run, monkeypatch):
    def press_ctrl_c(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("everlearn.Model.teach", press_ctrl_c)
    words = "teach", server.model().name, saved("n,y\n1,a\n2,b\n3,a\n4,b\n"), "--target", "y"
    with pytest.raises(Failed, match=r"Lines 4 to 5 were on their way.*--from-line 4"):
        run(*words, "--from-line", 4)


def test_export_and_import_overwrite_nothing(server, run):
    model, copy = server.model(**SMALL), server.model(task=None)
    model.teach(["red", "green"], ["a", "b"])
    run("export", model.name)
    with pytest.raises(Failed, match="--force"):
        run("export", model.name)
    run("import", copy.name, f"{model.name}.npz")
    assert copy.status()["fingerprint"] == model.status()["fingerprint"]
    with pytest.raises(Failed, match="exists"):
        run("import", copy.name, f"{model.name}.npz")


def test_a_correction_changes_the_answer_and_a_repeat_adds_nothing(server, run):
    model, text = server.model(), "I was charged twice for my subscription"
    run("teach", model.name, EXAMPLES / "tickets.csv", "--target", "team")
    printed = run("correct", model.name, text, "--to", "delivery")
    assert re.search("said 'billing'.*now says 'delivery'", printed.out) and not printed.err
    run("correct", model.name, text, "--to", "delivery")
    (held,) = model.memory(q=text)
    printed = run("correct", model.name, "--position", held["position"], "--to", "account")
    assert re.search("said 'delivery'.*now says 'account'", printed.out)
    with pytest.raises(Failed, match="Ids come from `teach --id"):
        run("correct", model.name, "--id", "nobody", "--to", "account")


def test_reviewing_the_queue_and_the_suspects(server, run, monkeypatch):
    model = server.model()
    texts = [f"{text} {n}" for n in range(30) for text in ("my parcel", "my money")]
    model.teach([*texts, "my parcel now"], ["post", "pay"] * 30 + ["pay"], wait="settled")
    assert (
        "#61  'pay', but looks like 'post'" in run("review", model.name, "--suspects", "--list").out
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO("1\n"))
    run("review", model.name, "--suspects", "--limit", 1)
    assert model.predict(["my parcel now"]) == ["post"]

    model.answers(["parcel money", "a voucher", "hello", "the app"], [*"abcd"])
    rows = json.loads(run("review", model.name, "--json").out)
    monkeypatch.setattr(sys, "stdin", io.StringIO("2\n\nPOST\ngifts\n"))
    printed = run("review", model.name)
    assert "Labelled 2 of 4 rows" in printed.out
    assert "has the class 'post'" in printed.err and "'gifts' is a new class" in printed.err
    wanted = [rows[0]["probabilities"][1]["y"], "gifts"]
    assert model.predict([rows[0]["x"], rows[2]["x"]]) == wanted


def test_searching_merging_and_retiring(server, run, monkeypatch):
    model = server.model(**SMALL)
    model.teach(["red \x1b apple", "green apple", "sky", "sea"], [1, 2, 3, 4])
    found = run("exemplars", model.name, "APPLE", "--limit", 1)
    assert found.out == "#1  1\n    text: 'red \\x1b apple'\n" and "Raise --limit" in found.err
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    with pytest.raises(Failed):
        run("rename", model.name, 2, 1)
    assert run("rename", model.name, 2, 1, "--yes").out.endswith("2 is merged into 1.\n")
    assert run("rename", model.name, 3, 7).out == "3 is now 7.\n"
    assert "no exemplar of 4." in run("erase", model.name, "--position", 4, "--yes").err
    run("retire", model.name, 4, "--yes")
    assert model.status()["classes"] == [1, 7]


def test_a_typed_number_in_doubt_teaches_nothing(server, run):
    model = server.model(task="regression", **SMALL)
    model.teach([{"area": 50}, {"area": 70}], [300_000, 500_000])
    for area, price in [("61,8", "450.000"), ("61", "450,000"), ("1.200", "450000")]:
        with pytest.raises(Failed, match=r"could be .*--decimal"):
            run("correct", model.name, f"area={area}", "--to", price)
    run("correct", model.name, "area=61,8", "--to", "450.000", "--decimal", "comma")
    assert sorted(row["y"] for row in model.memory()) == [300_000, 450_000, 500_000]


def test_delete_asks_first(server, run, monkeypatch):
    model = server.model(**SMALL)
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    with pytest.raises(Failed):
        run("delete", model.name)
    assert model.request("GET").status_code == 200
    run("delete", model.name, "--yes")
    assert model.request("GET").status_code == 404


def test_slips_get_a_sentence(server, run):
    model = server.model()
    for words, message in [
        (["status", "--url", f"http://127.0.0.1:{free_port()}"], "everlearn serve"),
        (["status", "--url", "localhost:8000"], "must look like"),
        (["predict", "no-such-model", "rows.csv"], "no model named"),
        (["predict", model.name, "rows.csv"], "learned nothing"),
        (["teach", model.name, "gone.csv", "--target", "y"], "gone.csv: No such file"),
        (["teach", model.name, "x", "--target", "y", "--task", "regression"], "is classification"),
    ]:
        with pytest.raises(Failed, match=message):
            run(*words)


@pytest.mark.parametrize(
    "command",
    [
        *("teach", "predict", "correct", "review", "exemplars", "status", "export", "import"),
        *("delete", "evaluate", "restore", "uploads", "undo", "pin"),
    ],
)
def test_the_manual_names_every_option(run, command):
    manual = (EXAMPLES.parent / "docs" / "command-line.md").read_text(encoding="utf-8")
    options = set(re.findall(r"--[a-z-]+", run(command, "--help").out)) - {"--quotes"}
    assert "--url" in options and options <= set(re.findall(r"--[a-z-]+", manual))


def test_erasing_and_restoring(run, server):
    model = server.model(rehearsal={"idle": False})
    model.teach([[0], [1], [2]], ["a", "b", "b"], ["x", "y", "z"])
    snapshot = model.call("POST", "snapshots", {"note": "fine"})["id"]
    model.call("PATCH", "classes/a", {"y": "c"})
    model.teach([[3], [4]], ["b", "b"])
    said = run("erase", model.name, "x", "--file", saved("y\nnobody\n"), "--yes").out
    assert re.match("Erased 2 ids. Nothing was held under .nobody", said)
    assert re.search(f"\n{snapshot} .*requested +.fine", run("restore", model.name).out)
    said = run("restore", model.name, snapshot).out
    assert "That undid 2 rows, 1 rename. To undo it" in said
    assert [row["id"] for row in model.memory()] == ["z"]
