"""Files as people save them give the same exemplars, or a message that names the cause."""

import csv
import gzip
import io
import json
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cli.reading.reader import exemplars, model
from everlearn.cli.reading import text_table as tables
from everlearn.cli.terminal import BadInput

CLEAN = 'n,when,note,y\n1234.5,2024-01-31,"Café, ""hot""",a\n-7,2024-02-01,"two\nlines",b\n'
ROWS = [
    ({"n": 1234.5, "when": "2024-01-31", "note": 'Café, "hot"'}, "a"),
    ({"n": -7, "when": "2024-02-01", "note": "two\nlines"}, "b"),
]
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace(",a\n", ",a\r\n").replace(",y\n", ",y\r"),
    "title": "Sales, by day\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace(",a\n", ",a\n\n  \n,,,\n") + ",,,\n",
    "totals": CLEAN + "Total,1227.5,,\n",
    "joined files": CLEAN.replace(",a\n", ",a\nn,when,note,y\n"),
    "trailing separators": CLEAN.replace(",a\n", ",a,\n").replace(",b\n", ",b,\n"),
    "spaces": CLEAN.replace("n,when,note,y", "n , when, note, Y ").replace(",a\n", ", a \n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "german": "sep=;\nn;when;note;y\n"
    '1.234,5;31.01.2024;"Café, ""hot""";a\n7-;01.02.2024;"two\nlines";b',
    "american": CLEAN.replace("1234.5,2024-01-31", '"$1,234.50",1/31/24').replace(
        "-7,2024-02-01", "($7.00),2/1/24"
    ),
    "index": ",id,n,when,note,y\n"
    '0,5,1234.5,31 Jan 2024,"Cafe\u0301, ""hot""",a\n1,6,\u22127,"Feb 1, 2024","two\nlines",b\n',
    "excel's csv": CLEAN.encode("cp1252"),
    "unicode text": 'n\twhen\tnote\ty\r\n1234.5\t20240131\t"Café, ""hot"""\ta\r\n'
    '-7\t20240201\t"two\nlines"\tb\r\n'.encode("utf-16"),
    "comments": "# made by hand, twice, in a, hurry\n#n, y\n"
    + CLEAN.replace(",a\n", ",a\n# so far, so good, b, b\n"),
    "a remark as wide as a row": CLEAN.replace(",a\n", ",a\n# so far, so good, b, b\n"),
    "numpy's header": "# " + CLEAN,
    "short rows": CLEAN.replace(",y\n", ",y,remark\n").replace(",a\n", ",a,\n"),
    "stray cell": CLEAN.replace(",a\n", ",a,,checked\n"),
    "unnamed columns": CLEAN.replace(",y\n", ",y,\n").replace(",a\n", ",a,checked\n"),
    "footnotes": CLEAN + "Total,1227.5,,\n\nSource: the till,,,\nAll in euros\n",
    "json array": json.dumps([x | {"y": y} for x, y in ROWS], indent=2),
    "json in an envelope": json.dumps({"count": 2, "data": [x | {"y": y} for x, y in ROWS]}),
    "json lines": '{"n": 1234.5, "when": "2024-01-31", "note": "Café, \\"hot\\"", "y": "a"}\n\n'
    '{"x": {"note": "two\\nlines", "when": "2024-02-01", "n": -7, "gap": NaN}, "y": "b"}',
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_exemplars(read, form):
    assert read(SAVED[form]) == ROWS


def test_parquet_keeps_its_types(tmp_path):
    path = tmp_path / "n=1" / "rows [1].parquet"
    path.parent.mkdir()
    columns = {
        "n": [Decimal("1.234"), None],
        "code": ["12", "013"],
        "day": [date(2024, 1, 31), None],
    }
    columns |= {"v": [[1.0, 2.0], None], "ok": [None, True], "y": ["1", "2"]}
    pl.DataFrame(columns).write_parquet(path)
    assert exemplars(path) == [
        ({"n": 1.234, "code": "12", "day": "2024-01-31", "v": [1, 2], "ok": None}, "1"),
        ({"n": None, "code": "013", "day": None, "v": None, "ok": True}, "2"),
    ]


PERCENT = model(v="number", reading={"field:v": {"unit": "%"}})
DATED = model(v="string", reading={"field:v": {"holds": "dates"}})


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("v,y\n", {}, "no rows"),
        ("v,label\nx,y\nz,w\n", {}, "no column 'y'. The columns are 'v', 'label'"),
        ("v,v,y\n1,2,a\n", {}, "Line 1: two columns are named 'v'"),
        ('v,y\n"a\nb",a\n\nc, d,a\n', {}, "Line 5: the header has 2 cells.*Put quotes"),
        ("v,y\na,a\nhello, there,\n", {}, "Line 3: the header has 2 cells"),
        ("v,w,y\n1,2,a\n3,b\n", {}, "Line 3: 'w' is 'b'"),
        ("v,w,y\n1,2,a\n1,234,5,a\n", {}, "Line 3: the header has 3 cells"),
        ("y,v\na,5\nb,1,234\n", {}, "Line 3: the header has 2 cells"),
        ('v,y\n"why,a\nhi,b\n12",a\n', {}, "Line 2: a quote .* closes on line 4.*--no-quotes"),
        ('v\ty\tw\n"why\ta\tx\nhi\tb\n12"\ta\tx\n', {}, "Line 2: a quote .* line 4"),
        ("v,y\n5%,a\n", {"status": model(v="number")}, "a number with a unit. Pass --number v"),
        ("v,y\n5%,a\n0.07,a\n", {}, "Line 3: .*percentages"),
        ("v,y\n0.1,a\n0.5,a\n1.2,a\n", {"status": PERCENT}, "percentages"),
        ("v,y\n19 mars 2024,a\n", {"status": DATED}, "Line 2: .*model takes a date"),
        ("v,y\n€1.250,a\n€950,a\n", {}, "1.25 or 1250"),
        ("v,y\n" + "".join(f"{n},a\ntbd,a\ntbd,a\n" for n in range(25)), {}, "--missing tbd"),
        ('v, y\n"why, a\nhi, b\n12", a\n', {}, "Line 2: a quote .* closes on line 4"),
        ("v,y\n東京,a\n".encode() + b"it\x92s,a\n", {}, "not all utf-8 text: .*it\ufffds"),
        ("v,y\né,a\n".encode() + "thé à côté,a\n".encode("cp1252"), {}, "not all utf-8 text"),
        ("v,y\n300K,a\n", {}, "a number with a unit"),
        ("v,y\n" + "".join(f"a,{n}h 5m\n" for n in range(1, 40)), {}, "look like amounts"),
        ("v,y\n1,a\n", {"sheet": "one"}, "--sheet is for workbooks"),
        ("v,y\n1,a\n", {"encoding": "klingon"}, "no encoding"),
        ("v,y\n1,a\n", {"status": model(v="number", reading={"missing": 3})}, "bad 'missing'"),
        ('{"a":' * 300 + "1" + "}" * 300, {}, "over 200 characters"),
        ("[" * 100_000, {"name": "deep.json"}, "not JSON"),
        ('v,y\na,a\n"open,a\nb,b\n', {}, "Line 3: a cell opens with a quote.*--no-quotes"),
        ("v,y\n1,a\n2,a\n3,a\n#DIV/0!,a\n", {}, "Line 5: 'v' is '#DIV/0!'.*--missing.*--text v"),
        ("v,y\n1,a\n1e39,a\n", {}, "Line 3: 'v' is '1e39'"),
        ('v,y\n5,a\n"1,234",a\n', {}, "Line 3: .*1234 or 1.234.*--decimal"),
        ("v;y\n1.234;a\n", {}, "Line 2: .*--decimal"),
        ("v;y\n1,5;a\n2.5;a\n", {}, "Line 3: .*on line 2 it is '1,5'"),
        ("v,y\n2.5,a\n", {"decimal": "comma"}, "does not fit --decimal comma"),
        ("v,y\n5 kg,a\n", {}, "unit. Pass --number v"),
        ("v,y\n$5,a\n€6,a\n", {}, "Line 3: .*one unit"),
        ("v,y\n01/02/2024,a\n", {}, "2024-02-01 or 2024-01-02.*--dates"),
        ("v,y\n13/02/2024,a\n02/13/2024,a\n", {}, "Line 3: .*one way"),
        ("date,y\n45306,a\n", {}, "day number"),
        ("v,y\na,1\nb,2\n", {}, "--task"),
        ("v,y\na,1\nb,NA\n", {"task": "classification"}, "Line 3: .*--missing NA"),
        ("v,y\na,Billing\nb,billing.\n", {}, "Line 3: .*line 2 has 'Billing'.*--exact-labels"),
        ("v,y\na,7\n", {"status": model(["007"])}, "the model has the class '007'"),
        ("v,y\n" + "".join(f"a,c{n}\n" for n in range(1001)), {}, "Line 1002: .*1,000 classes"),
        ("v,y\nSW1,a\n", {"status": model(v="number")}, "Line 2: .*model takes a number"),
        ("v,y\nmaybe,a\n", {"status": model(v="boolean")}, "Line 2: .*true or false"),
        ("v,y\nx,a\n", {"status": model(text="string")}, "fields are 'text'"),
        ("a,b,y\n1,,a\n", {"status": model(width=2)}, "Line 2: 'b' has no value"),
        ("a,b,y\n1,2,a\n", {"status": model(width=3)}, "takes 3 numbers"),
        ("v,y\né,a\n".encode("cp1252"), {"encoding": "utf-8"}, "not all utf-8 text"),
        (b"PK\x03\x04", {}, "workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "not usable gzip"),
        ('{"v": 1, "y": "a"}\n{"v": 2,}\n', {}, "Line 2: each line must be one JSON object"),
        ('{"v": "12", "y": "a"}', {}, "stored as text. Pass --number v or --text v"),
        ('[{"v": 1, "y": "a"}, 2]', {}, "Row 2: each row must be one JSON object"),
        (b"PAR1 and no more", {}, "not usable Parquet"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_named(read, content, options, message):
    with pytest.raises(BadInput, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("£5 £7 x", "cp1252"),
        ("naïve at 20°C in Åre", "cp1252"),
        ("Proszę o zwrot pieniędzy", "cp1250"),
        ("Москва", "cp1251"),
        ("東京の天気", "cp932"),
    ],
)
def test_the_encoding_is_found_however_late_it_shows(read, text, encoding):
    content = "v,y\n" + f"{'a' * 40_000},a\n" * 3 + f"{text},b\n"
    assert read(content.encode(encoding))[-1] == ({"v": text}, "b")


def test_a_few_letters_are_read_in_the_code_page_that_the_model_was_taught(read):
    known = model(v="string", reading={"encoding": "cp1250"})
    assert read("v,y\nPlzeň,a\n".encode("cp1250"), known) == [({"v": "Plzeň"}, "a")]


def test_a_stray_quote_between_tabs_is_text(read):
    rows = read('v\ty\n"why\ta\n"say ""hi"""\tb\n"é" too\ta\n12"\tb\n')
    assert [x["v"] for x, _ in rows] == ['"why', 'say "hi"', '"é" too', '12"']


def test_the_separator_is_the_headers_whatever_the_cells_hold(read):
    assert read("v;y\n" + "a,b,c,d;e,f\n" * 20)[0] == ({"v": "a,b,c,d"}, "e,f")
    assert read("1,5;2;a\n2,5;3;b\n", targets=["column3"])[0] == (
        {"column1": 1.5, "column2": 2},
        "a",
    )


def test_what_only_looks_like_a_slip_is_kept(read):
    texts = ["Hi,\nplease, a refund", "#fff", "# 1 fan", "unlabelled"]
    content = f'v,y\n"{texts[0]}",a\n#fff,b\n# 1 fan,a\n\nunlabelled\n'
    assert [x["v"] for x, _ in read(content)] == texts
    assert read("v,y\nhi,a\nho,a,checked\n")[1] == ({"v": "ho"}, "a")
    assert read('v,y\n"a,b\nc",a\n', quotes=True) == [({"v": "a,b\nc"}, "a")]
    assert read('v,y\n"a",a\n', quotes=False) == [({"v": '"a"'}, "a")]


def workbook(**sheets):
    """A cell may be a value and its number format."""
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, None)
                made = sheet.cell(row, column, value)
                made.number_format = form or made.number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_a_workbooks_cells_mean_what_they_show(read):
    names = ["share", "code", "n", "day", "at", "took", "y"]
    at, took = datetime(2024, 1, 31), timedelta(hours=36)
    row = [(0.07, "0%"), (501, "00000"), 1.234, at.date(), at, took, "a", None, "stray"]
    x = {"share": 7, "code": "00501", "n": 1.234, "day": "2024-01-31"}
    x |= {"at": "2024-01-31T00:00:00", "took": 129_600}
    assert read(workbook(data=[["Sales"], [], names, row])) == [(x, "a")]


def test_a_sheet_is_found_by_its_columns_or_chosen(read):
    one, two = [["v", "y"], ["one", "a"]], [["v", "y"], ["two", "a"]]
    assert read(workbook(about=[["Read me"]], one=one)) == [({"v": "one"}, "a")]
    assert read(workbook(one=one, two=two), sheet="Two") == [({"v": "two"}, "a")]
    with pytest.raises(BadInput, match="'one', 'two' with --sheet"):
        read(workbook(one=one, two=two))
    with pytest.raises(BadInput, match="no sheet 'three'"):
        read(workbook(one=one), sheet="three")


def test_a_sheet_that_understates_its_size_loses_no_rows(read):
    archive = zipfile.ZipFile(io.BytesIO(workbook(one=[["v", "y"], ["p", "a"], ["q", "b"]])))
    parts = {name: archive.read(name) for name in archive.namelist()}
    assert b"A1:B3" in parts["xl/worksheets/sheet2.xml"]
    assert (
        len(read(zipped({n: part.replace(b"A1:B3", b"A1:B2") for n, part in parts.items()}))) == 2
    )


def test_an_opendocument_sheet_is_read(read):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{(cell * 2).format(*r)}</table:table-row>" for r in ("vy", "pa")
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="one">{rows}</table:table>',
    }
    assert read(zipped(parts)) == [({"v": "p"}, "a")]


def test_what_unpacks_to_far_more_than_a_table_would_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "FREE_BYTES", 1000)
    for bomb in (gzip.compress(bytes(10**6)), zipped({"xl/workbook.xml": bytes(10**6)})):
        with pytest.raises(BadInput, match="over 200 times its size"):
            read(bomb)


@given(
    st.lists(st.text('ab,;|\t"\n é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t|")
)
def test_text_survives_any_separator(tmp_path_factory, texts, separator):
    rows = [(f"x{text}x", "a") for text in texts]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows([("v", "y"), *rows])
    path = tmp_path_factory.getbasetemp() / "any-separator.csv"
    path.write_bytes(content.getvalue().encode())
    assert exemplars(path, quotes=True) == [({"v": text}, y) for text, y in rows]
