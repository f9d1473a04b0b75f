"""Files as people save them give the same exemplars, or a message that names the cause."""

import csv
import gzip
import io
import json
import zipfile
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.answers import Field
from everlearn.cli.reading import iso_dates, plan, spellings
from everlearn.cli.reading import text_table as tables
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.reading.survey import Survey
from everlearn.cli.terminal import BadInput


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that whatever depended on where a chunk ends would show."""
    monkeypatch.setattr(tables, "CHUNK_ROWS", 2)


def model(classes=(), width=None, task="classification", reading=None, **kinds):
    fields, spec = (
        [Field(name, kind, 1) for name, kind in kinds.items()],
        {"reading": reading or {}},
    )
    return SimpleNamespace(
        fields=fields, classes=list(classes), width=width, task=task, outputs=None, spec=spec
    )


def exemplars(path, status=None, task=None, targets=("y",), **options):
    with plan.read(path, Choices(targets, **options), KnownModel(None, status), task) as planned:
        return [pair for each in planned.chunks() for pair in zip(each.x, each.y, strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(content, status=None, name="rows.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return exemplars(tmp_path / name, status, **options)

    return read


@pytest.fixture
def column(read):
    def column(cells, status=None, name="v", **options):
        text = f"{name},y\n" + "".join(f'"{cell}",a\n' for cell in cells)
        return [x and x[name] for x, _ in read(text, status, **options)]

    return column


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


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12", "13", "14", "007"], ["12", "13", "14", "007"]),
        (["NA", "EU", ""], ["NA", "EU", None]),
        (["1", "NA", "2.5", "1e-3"], [1, None, 2.5, 0.001]),
        (["1,234", "5", "6", "2,5"], [1.234, 5, 6, 2.5]),
        (["1,234", "5", "6", "2.5"], [1234, 5, 6, 2.5]),
        (["1.234", "5", "6", "2,5"], [1234, 5, 6, 2.5]),
        (["1.234", "5"], [1.234, 5]),
        (["1\u00a0234,5", "\uff11\uff12 €"], [1234.5, 12]),
        (["TRUE", "false", "n/a"], [True, False, None]),
        (["1st", "2nd"], ["1st", "2nd"]),
        (["1.2.10", "10.0.0.1"], ["1.2.10", "10.0.0.1"]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["01/02/2024", "", "13/02/2024"], ["2024-02-01", None, "2024-02-13"]),
        (["1/13/2024 1:05 PM", "soon"], ["2024-01-13T13:05:00", "soon"]),
        (["2024-01-13T10:00:00+02:00"], ["2024-01-13T10:00:00+02:00"]),
        (["$56.7M", "$537K", "-", "$900"], [56_700_000, 537_000, None, 900]),
        (["1.2M", "537k", "12"], [1_200_000, 537_000, 12]),
        (["1,5 bn €", "(2 €)"], [1_500_000_000, -2]),
        (["$1.2 Million", "$3 Billion"], [1_200_000, 3_000_000_000]),
        (["1,5 Mio. €"], [1_500_000]),
        (["$ -  ", "$   1,200.00 ", "$ (5.00)"], [0, 1200, -5]),
        (["USD 5", "6.50 USD"], [5, 6.5]),
        (["36.66%", "-2 %", "0"], [36.66, -2, 0]),
        (["20240319", "", "20241101"], ["2024-03-19", None, "2024-11-01"]),
        (["20240319.0", ""], ["2024-03-19", None]),
        (["20240319", "20241399"], [20240319, 20241399]),
        (["2024/03/04 3:16:00 PM GMT+1", "NA"], ["2024-03-04T15:16:00", None]),
        (["Tue, 19 Mar 2024 22:10:00 -0800 (PST)"], ["2024-03-19T22:10:00"]),
        (["Tue Mar 19 10:00:00 EST 2024"], ["2024-03-19T10:00:00"]),
        (["19/Mar/2024:10:00:00 +0100"], ["2024-03-19T10:00:00"]),
        (["March 1st, 2024 at 3pm", "2024年3月2日"], ["2024-03-01T15:00:00", "2024-03-02"]),
        (["2024-03-19 10:00:00 UTC", "2024-03-19 10:00"], ["2024-03-19T10:00:00"] * 2),
        (["19.03.2024, 10:15 Uhr", "2024-03-19 10:15 Europe/Berlin"], ["2024-03-19T10:15:00"] * 2),
        (["19th of March 2024 - 12:05 AM"], ["2024-03-19T00:05:00"]),
        (["3:16 PM", "9:05"], ["15:16:00", "09:05:00"]),
        (["March 2024", "Mar-24", "3 may do"], ["March 2024", "Mar-24", "3 may do"]),
        (["x" * 2_000_000], ["x" * 100_000]),
        (["'=1+1", "'tis"], ["=1+1", "'tis"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_new_column_goes_by_all_its_cells(column, cells, values):
    assert repr(column(cells)) == repr(values)


def test_options_settle_what_cells_cannot(column):
    assert column(["1,234"], decimal="point") == [1234]
    assert column(["1.234"], decimal="comma") == [1234]
    assert column(["01/02/2024"], dates="month-first") == ["2024-01-02"]
    assert column(["1", "2", "3+"], text=["V"]) == ["1", "2", "3+"]
    assert column(["5 kg", "007"], number=["v"]) == [5, 7]
    assert column(["5 m", "7"], number=["v"]) == [5, 7]
    assert column(["1", "-999"], missing=["-999"]) == [1, None]
    assert column(["-99.90", "-99,9", "-100"], missing=["-99.9"]) == [None, None, -100]
    assert column(["90210", "10001"], name="Zip_Code") == ["90210", "10001"]


def test_the_model_decides_how_its_fields_and_labels_are_read(read):
    known = model(["7", "x"], code="string", unit_price="number", ok="boolean")
    assert read("CODE,Unit Price,ok,y\n12,007,Yes,7\n", known) == [
        ({"code": "12", "unit_price": 7, "ok": True}, "7")
    ]
    assert repr(read("v,y\na,1.0\nb,02\n", model([1], v="string"))[1][1]) == "2"


@pytest.mark.parametrize(
    ("cells", "task", "labels"),
    [
        (["NA", "EU"], None, ["NA", "EU"]),
        (["007", "12"], None, ["007", "12"]),
        (["0", "1.0", ""], "classification", [0, 1, None]),
        (["1", "2", "2b"], "classification", ["1", "2", "2b"]),
        (["True", "FALSE"], None, [True, False]),
        (["1", "2.5", "NA"], None, [1, 2.5, None]),
    ],
)
def test_new_answers(read, cells, task, labels):
    rows = read("v,y\n" + "".join(f"x,{cell}\n" for cell in cells), task=task)
    assert repr([y for _, y in rows]) == repr(labels)


def test_a_model_taught_lists_takes_the_numbers_in_order(read):
    expected = [((1.5, 2), "a"), ((3, 4), "b")]
    assert read("b,a,name,y\n1.5,2,x,a\n3,4,z,b\n", model(width=2)) == expected
    assert read("1.5,2,a\n3,4,b\n", model(width=2), targets=["column3"]) == expected
    assert read('{"x": [1.5, 2], "y": "a"}', model(width=2)) == [([1.5, 2], "a")]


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


def test_fractions_stored_as_text_are_numbers(read):
    assert read('{"v": "2.5", "y": "1.5"}\n{"v": "3", "y": "2"}') == [
        ({"v": 2.5}, 1.5),
        ({"v": 3}, 2),
    ]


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


def test_one_message_names_every_doubtful_column(read):
    with pytest.raises(BadInput, match=r"(?s)'a'.*--number a.*'b'.*--dates.*--decimal.*--task"):
        read('a,b,c,y\n5 kg,01/02/2024,"1,234",1\n')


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
    st.lists(st.from_regex(r"[-$(]?[0-9.,]{1,9}(e-?[0-9]{1,2}|%|K)?", fullmatch=True), min_size=1)
)
def test_the_quick_survey_finds_what_a_look_at_each_cell_would(cells):
    (survey := Survey()).add(range(len(cells)), cells)
    assert survey.counts == Counter(map(spellings.shape_of, cells))


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_marks(number, marks):
    text = f"{number:,}".translate(str.maketrans(",.", marks))
    assert spellings.number(text, marks[1]) == float(number)


@given(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%d/%m/%y"]),
)
def test_dates_survive_any_spelling(day, spelling):
    assert iso_dates.iso(day.strftime(spelling), day_first=True) == day.isoformat()


@given(
    st.lists(st.text('ab,;|\t"\n é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t|")
)
def test_text_survives_any_separator(tmp_path_factory, texts, separator):
    rows = [(f"x{text}x", "a") for text in texts]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows([("v", "y"), *rows])
    path = tmp_path_factory.getbasetemp() / "any-separator.csv"
    path.write_bytes(content.getvalue().encode())
    assert exemplars(path, quotes=True) == [({"v": text}, y) for text, y in rows]
