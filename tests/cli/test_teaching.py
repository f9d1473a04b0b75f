"""`everlearn teach`: what a file teaches, and what stops it."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from cli.sheets import EXAMPLES, SMALL, rows_of, saved
from everlearn import Client
from everlearn.cli.reading import text_table
from servers import Failed, clean_environment


def test_a_bad_cell_anywhere_teaches_nothing_and_makes_no_model(server, run):
    model = server.model(task=None)
    file = saved("n,y\n" + "1,a\n" * 5000 + "about 2,b\n")
    with pytest.raises(Failed, match=r"Line 5002: 'n' is 'about 2'.*Nothing was taught"):
        run("teach", model.name, file, "--target", "y")
    assert model.request("GET").status_code == 404


def test_a_refusal_part_way_says_how_to_go_on(server, run, monkeypatch):
    monkeypatch.setattr(text_table, "CHUNK_ROWS", 3)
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


def test_a_small_first_file_gets_a_quality_curve(server, run):
    model = server.model(task=None)
    printed = run("teach", model.name, EXAMPLES / "tickets.csv", "--target", "team")
    assert re.search(r"Quality: accuracy .* last 112 rows", printed.out)
    assert len(model.request("GET", "quality").json()["history"]) > 1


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
