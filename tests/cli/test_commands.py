"""The commands that talk to a server."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

from everlearn import Client
from everlearn.cli.reading import table
from servers import ROOT, STILL, Failed, blobs, clean_environment, free_port

EXAMPLES = ROOT / "examples"
SMALL = STILL | {"network": {"hidden": [16]}}


def saved(text, name="rows.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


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


def test_a_bad_cell_anywhere_teaches_nothing_and_makes_no_model(server, run):
    model = server.model(task=None)
    file = saved("n,y\n" + "1,a\n" * 5000 + "about 2,b\n")
    with pytest.raises(Failed, match=r"Line 5002: 'n' is 'about 2'.*Nothing was taught"):
        run("teach", model.name, file, "--target", "y")
    assert model.request("GET").status_code == 404


def test_a_refusal_part_way_says_how_to_go_on(server, run, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 3)
    model, text = server.model(**SMALL), "k,n,y\na,1,a\n\nb,2,\nc,3,a\nd,4,b\n..,5,b\n"
    words = "teach", model.name, "rows.csv", "--target", "y", "--id", "k"
    saved(text)
    with pytest.raises(Failed, match=r"Line 7: id .*Taught 2 rows, up to line 5.*--from-line 6"):
        run(*words)
    saved(text.replace("..", "e"))
    run(*words, "--from-line", 6)
    assert sorted(row["id"] for row in model.memory()) == ["a", "c", "d", "e"]
    assert model.status()["position"] == {"stored": 4, "learned": 4}


def test_rows_that_are_left_out_are_counted(server, run):
    file = saved("n,note,y\n1,x,a\n2,x,\n,x,b\n")
    printed = run("teach", server.model().name, file, "--target", "y", "--ignore", "note")
    assert "Taught 1 row " in printed.out
    assert "Left out 2 rows with no answer or no input, the first on line 3" in printed.err


def test_predictions_keep_the_files_cells_and_run_no_formula(server, run, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 2)
    model = server.model(**SMALL)
    model.teach([{"note": "hi", "n": 1}], ["=cmd()"])
    file = saved("note;n;prediction;@x\n=1+1;-2,5;007;-1+1\n;;old;é\n\t+A1;3;;\n")
    assert list(csv.reader(io.StringIO(run("predict", model.name, file).out), delimiter=";")) == [
        ["note", "n", "input_prediction", "'@x", "prediction", "confidence"],
        ["'=1+1", "-2,5", "007", "'-1+1", "'=cmd()", "1,0000"],
        ["", "", "old", "é", "", ""],
        ["'\t+A1", "3", "", "", "'=cmd()", "1,0000"],
    ]
    run("predict", model.name, file, "--raw", "-o", "out.csv")
    assert re.match("\ufeffnote;.*\n=1\\+1;", Path("out.csv").read_text(encoding="utf-8"))
    with pytest.raises(Failed, match="overwrite"):
        run("predict", model.name, file, "-o", file)


def test_a_model_taught_arrays_predicts_from_a_file_of_numbers(server, run):
    model, (x, y) = server.model(**SMALL), blobs(300)
    model.teach(x, y)
    np.savetxt("x.csv", x, delimiter=",")
    rows = rows_of(run("predict", model.name, "x.csv", "--top", 2).out)
    assert [int(row["prediction"]) for row in rows] == model.predict(x)
    assert all(row["prediction"] != row["prediction_2"] for row in rows)


def test_amounts_come_with_their_intervals(server, run):
    name = server.model(task=None).name
    file = saved("n,a,b\n" + "".join(f"{n},{2 * n},{'' if n % 5 else -n}\n" for n in range(200)))
    run("teach", name, file, "--target", "a", "--target", "b", "--wait", "settled")
    row = rows_of(run("predict", name, file, "--quantiles", "0.95,0.5", "--reasons", 2).out)[100]
    assert float(row["low_2"]) < float(row["q0.5_2"]) < float(row["q0.95_2"])
    assert (row["reason_1"], row["reason_2"], row["effect_2_2"]) == ("n", "", "")
    assert float(row["low_1"]) <= float(row["prediction_1"]) <= float(row["high_1"])
    assert float(row["prediction_1"]) > 100 and float(row["prediction_2"]) < -50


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


def test_several_labels_tags_and_weights(server, run):
    model = server.model(task=None)
    text = 'os,on,w,y\n"mac, arm","[""a""]",1.5,"bug, auth"\nmac,[],,bug\nbsd,,1,auth\nx,,1,[]\n'
    words = "teach", model.name, "rows.csv", "--target", "y", "--tags", "os", "--weight", "w"
    saved(text.replace("bsd,,1", "bsd,,0"))
    with pytest.raises(Failed, match=r"Line 4: 'w' is '0'.*Nothing was taught"):
        run(*words)
    saved(text)
    assert "new multilabel model" in run(*words, "--wait", "learned").out
    first, *others = model.memory()
    assert (first["x"], first["weight"]) == ({"os": ["mac", "arm"], "on": ["a"]}, 1.5)
    assert [row["y"] for row in (first, *others)] == [["bug", "auth"], ["bug"], ["auth"], []]

    run("correct", model.name, "os=bsd", "--to", "auth, bug")
    run("correct", model.name, "os=x", "--to", "['a, b']")
    rows = rows_of(run("predict", model.name, "rows.csv", "--top", 2).out)
    assert [row["prediction"] for row in rows[2:]] == ["bug, auth", '["a, b"]']
    assert {rows[2]["label_1"], rows[2]["label_2"]} == {"bug", "auth"}


def test_reasons_abstaining_and_a_closed_list(server, run):
    model = server.model(**SMALL)
    file = saved("text,y\nlate parcel,post\nmoney back,pay\n")
    run("teach", model.name, file, "--target", "y")
    printed = run("predict", model.name, file, "--reasons", 1, "--precision", 0.95)
    row, (reason,) = (
        rows_of(printed.out)[0],
        model.answers(["late parcel"], reasons=1)[0]["reasons"],
    )
    assert (row["abstain"], row["reason_1"]) == ("true", f"text: {reason['word']}")
    assert "abstains on 2 of 2 rows" in printed.err
    with pytest.raises(Failed, match="--quantiles is for regression"):
        run("predict", model.name, file, "--quantiles", 0.5)

    assert run("classes", model.name, "gifts", "--close").out == "'post'\n'pay'\n'gifts'\n"
    with pytest.raises(Failed, match=r"Line 3: 'y' is 'psot'.*Nothing was taught"):
        run("teach", model.name, saved("text,y\na,gifts\nb,psot\n"), "--target", "y")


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


def test_a_small_first_file_gets_a_quality_curve(server, run):
    model = server.model(task=None)
    printed = run("teach", model.name, EXAMPLES / "tickets.csv", "--target", "team")
    assert re.search(r"Quality: accuracy .* last 112 rows", printed.out)
    assert len(model.request("GET", "quality").json()["history"]) > 1


def test_a_typed_number_in_doubt_teaches_nothing(server, run):
    model = server.model(task="regression", **SMALL)
    model.teach([{"area": 50}, {"area": 70}], [300_000, 500_000])
    for area, price in [("61,8", "450.000"), ("61", "450,000"), ("1.200", "450000")]:
        with pytest.raises(Failed, match=r"could be .*--decimal"):
            run("correct", model.name, f"area={area}", "--to", price)
    run("correct", model.name, "area=61,8", "--to", "450.000", "--decimal", "comma")
    assert sorted(row["y"] for row in model.memory()) == [300_000, 450_000, 500_000]


def test_a_wrong_file_or_target_is_refused(server, run):
    model = server.model(**SMALL)
    model.teach([{"day": "mon", "note": "hi", "n": 1}], ["a"])
    file = saved("day,town,rooms,y\ntue,Leeds,3,b\n")
    for words in (["teach", model.name, file, "--target", "y"], ["predict", model.name, file]):
        with pytest.raises(Failed, match=r"shares only 'day'.*--any-columns"):
            run(*words)
    with pytest.raises(Failed, match="'Note' is one of the model's inputs"):
        run("teach", model.name, saved("day,Note,n\nx,y,1\n", "own.csv"), "--target", "note")
    assert model.status()["position"]["stored"] == 1
    assert "Taught 1 row" in run("teach", model.name, file, "--target", "y", "--any-columns").out


def test_delete_asks_first(server, run, monkeypatch):
    model = server.model(**SMALL)
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    with pytest.raises(Failed):
        run("delete", model.name)
    assert model.request("GET").status_code == 200
    run("delete", model.name, "--yes")
    assert model.request("GET").status_code == 404


def test_predictions_are_written_as_the_file_is(server, run):
    model = server.model(**SMALL)
    model.teach([{"n": 1}], ["v1.2"])
    for text, row in [
        ("n;x\n-109,42 €;-1 €+A1\n", "-109,42 €;'-1 €+A1;v1.2;1,0000"),
        ("n;x\n-1.5;a\n", "-1.5;a;v1.2;1.0000"),
        ("n\tx\n-$2\ta\n", "-$2\ta\tv1.2\t1.0000"),
        ("n\n3\n", "3,v1.2,1.0000"),
    ]:
        assert run("predict", model.name, saved(text)).out.splitlines()[1] == row


def test_dates_binary_files_and_the_version_are_named(server, run):
    name = server.model(**SMALL).name
    printed = run("teach", name, saved("day,note,y\n31.01.2025,hi,a\n"), "--target", "y")
    assert "Dates: 'day'." in printed.err and "Text: 'note'." in printed.err
    Path("picture").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    with pytest.raises(Failed, match="is binary"):
        run("teach", name, "picture", "--target", "y")
    assert re.fullmatch(r"everlearn \d+\.\d+\S*\n", run("--version").out)


def test_one_table_gives_the_same_model_and_answers_however_it_is_saved(server, run):
    names = ["day", "town", "price", "share", "paid", "y"]
    rows = [
        [date(2024, 3, 1 + n), ["Köln", "São Paulo"][n % 2], 900.5 * n, n / 40, n % 3 == 0, y]
        for n, y in enumerate("abb" * 8)
    ]
    book = openpyxl.Workbook()
    for row in [names, *rows]:
        book.active.append(row)
    for cell in book.active["D"]:
        cell.number_format = "0.0%"
    book.save("rows.xlsx")
    shown = [[*row[:3], f"{row[3]:.1%}", *row[4:]] for row in rows]
    frame = pl.DataFrame(shown, names, orient="row")
    frame.write_csv("rows.csv")
    frame.write_ndjson("rows.jsonl")
    frame.write_json("rows.json")
    frame.write_parquet("rows.parquet")
    german = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    Path("german.csv").write_bytes(re.sub(r"\.(\d%)", r",\1", german).encode("cp1252"))
    files, first, results = sorted(Path().iterdir()), None, []
    for file in files:
        model = server.model(**SMALL)
        run("teach", model.name, file, "--target", "y")
        first = first or model
        run("predict", first.name, file, "-o", "out.xlsx")
        answers = [row[-2:] for row in openpyxl.load_workbook("out.xlsx").active.values]
        results.append(([(row["x"], row["y"]) for row in model.memory()], answers))
    assert len(results) == 6 and all(result == results[0] for result in results)
    assert len(results[0][0]) == 24 and len(set(results[0][1])) > 2


def test_a_workbook_comes_back_with_its_values_and_no_formula(server, run):
    model, book = server.model(**SMALL), openpyxl.Workbook()
    model.teach([{"note": "hi"}], ["=cmd()"])
    book.active.append(["note", "day", "share", "code"])
    book.active.append(["=1+1", datetime(2024, 1, 31, 9), 0.25, "12"])
    book.active["A2"].data_type, book.active["C2"].number_format = "s", "0%"
    book.save("in.xlsx")
    run("predict", model.name, "in.xlsx", "-o", "out.xlsx")
    row = openpyxl.load_workbook("out.xlsx").active[2]
    assert [c.value for c in row] == ["=1+1", datetime(2024, 1, 31, 9), 0.25, "12", "=cmd()", 1]
    assert [c.data_type for c in row] == list("sdnssn") and row[2].number_format == "0%"
    run("predict", model.name, saved("note\nbell\a,\n"), "-o", "out.xlsx")
    assert rows_of(run("predict", model.name, "out.xlsx").out)[0]["note"] == "bell\a,"


def test_a_carriage_return_cannot_start_a_row_with_a_formula(server, run):
    model = server.model(**SMALL)
    model.teach([{"note": "hi"}], ["a"])
    run("predict", model.name, saved('{"note": "hi\\r=1+1"}'), "-o", "out.csv")
    with Path("out.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)][1:] == ["hi\n=1+1"]


def test_parquet_means_what_the_client_sends(server, run):
    frame = pl.DataFrame(
        {
            "at": pl.Series([datetime(2024, 1, 31, 1), None]).dt.replace_time_zone("Asia/Tokyo"),
            "took": [timedelta(seconds=90.5), timedelta(days=1)],
            "to": [{"town": "Leeds", "floor": 2}, None],
            "y": ["a", "b"],
        }
    )
    frame.write_parquet("rows.parquet")
    by_file, by_client = server.model(**SMALL), server.model(**SMALL)
    run("teach", by_file.name, "rows.parquet", "--target", "y")
    with Client(server.url) as client:
        client.model(by_client.name).teach(frame.drop("y"), frame["y"])
    x = {"at": "2024-01-31T01:00:00+09:00", "took": 90.5, "to.town": "Leeds", "to.floor": 2}
    for model in (by_file, by_client):
        assert [model.memory(y=y)[0]["x"] for y in "ab"] == [x, {"took": 86_400}]


def test_later_commands_read_columns_as_the_first_did(server, run):
    model = server.model(task="regression", **SMALL)
    names = "t;day;mass;code;leak;y\n"
    file = saved(names + "-999;01/02/2024;1.250 kg;20240101;x;$1M\n5;03/02/2024;2 kg;7;x;$2K\n")
    options = "--missing=-999 --dates day-first --decimal comma --number mass --text code"
    run("teach", model.name, file, "--target", "y", "--ignore", "leak", *options.split())
    file = saved(names + "-999,0;05/04/2024;3.500 kg;20240102;x;3K\n")
    run("teach", model.name, file, "--target", "y")
    run("correct", model.name, "t=-999", "day=06/04/2024", "--to", "4K")
    held = {row["y"]: row["x"] for row in model.memory()}
    assert held[3000] == {"day": "2024-04-05", "mass": 3500, "code": "20240102"}
    assert held[4000] == {"day": "2024-04-06"}
    word, gap = rows_of(run("predict", model.name, saved("t,mass,code\n-999,2,7\n,2,7\n")).out)
    assert word["prediction"] == gap["prediction"]
    with pytest.raises(Failed, match="the model was taught kg"):
        run("predict", model.name, saved("t,mass,code\n1,2 lb,7\n"))


def test_a_model_that_knows_dates_as_text_goes_on_getting_text(server, run):
    model, mail = server.model(**SMALL), "Tue, 19 Mar 2024 10:00:00 +0000"
    model.teach([{"sent": mail, "seen": "2024-03-01"}], ["a"])
    run("teach", model.name, saved(f'sent,seen,y\n"{mail}","{mail}",b\n'), "--target", "y")
    assert model.memory(y="b")[0]["x"] == {"sent": mail, "seen": "2024-03-19T10:00:00"}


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


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(server):
    name, (screen, terminal) = server.model(**SMALL).name, os.openpty()
    words = ["teach", name, EXAMPLES / "tickets.csv", "--target", "team", "--url", server.url]
    env, command = clean_environment() | {"TERM": "xterm"}, [sys.executable, "-m", "everlearn"]
    with subprocess.Popen(
        [*command, *words], stdout=subprocess.PIPE, stderr=terminal, env=env
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(screen, 4096):
                shown += more
        assert process.stdout.read().startswith(b"Taught 120 rows")
    os.close(screen)
    assert b"Sending" in shown and b"120 rows" in shown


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
