"""`everlearn predict`: the answers, and the file that they are written to."""

import csv
import io
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from cli.sheets import SMALL, rows_of, saved
from everlearn.cli.reading import text_table
from servers import Failed, blobs


def test_predictions_keep_the_files_cells_and_run_no_formula(server, run, monkeypatch):
    monkeypatch.setattr(text_table, "CHUNK_ROWS", 2)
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
