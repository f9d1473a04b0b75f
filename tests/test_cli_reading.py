"""Files as people save them give the same exemplars, or a message that names the cause."""

import csv
import gzip
import io
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.cli.reading import files, spellings
from everlearn.cli.reading import table as tables
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.plan import Plan, expected_names
from everlearn.cli.reading.table import BadInput
from everlearn.client.answers import Field


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that whatever depended on where a chunk ends would show."""
    monkeypatch.setattr(tables, "CHUNK_ROWS", 2)


def model(classes=(), width=None, task="classification", **kinds):
    fields = [Field(name, kind, 1) for name, kind in kinds.items()]
    return SimpleNamespace(fields=fields, classes=list(classes), width=width, task=task)


def exemplars(path, status=None, task=None, targets=("y",), **options):
    choices = Choices(targets, **options)
    with files.opened(path, expected_names(choices, status), choices) as table:
        plan = Plan(table, choices, status, task)
        return [
            pair
            for chunk in table.chunks()
            for pair in zip(plan.inputs(chunk), plan.answers(chunk), strict=True)
        ]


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
        (["'=1+1", "'tis"], ["=1+1", "'tis"]),
    ],
)
def test_a_new_column_goes_by_all_its_cells(column, cells, values):
    assert repr(column(cells)) == repr(values)


def test_options_settle_what_cells_cannot(column):
    assert column(["1,234"], decimal="point") == [1234]
    assert column(["1.234"], decimal="comma") == [1234]
    assert column(["01/02/2024"], dates="month-first") == ["2024-01-02"]
    assert column(["1", "2", "3+"], text=["V"]) == ["1", "2", "3+"]
    assert column(["5 kg", "007"], number=["v"]) == [5, 7]
    assert column(["1", "-999"], missing=["-999"]) == [1, None]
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


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("v,y\n", {}, "no rows"),
        ("v,label\nx,y\nz,w\n", {}, "no column 'y'. The columns are 'v', 'label'"),
        ("v,v,y\n1,2,a\n", {}, "Line 1: two columns are named 'v'"),
        ('v,y\n"a\nb",a\n\nc, d,a\n', {}, "Line 5: the header has 2 cells.*Put quotes"),
        ("v,y\na,a\nhello, there,\n", {}, "Line 3: the header has 2 cells"),
        ("v,w,y\n1,2,a\n3,b\n", {}, "Line 3: the header has 3 cells"),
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
        ("v,y\né,a\n".encode("cp1252"), {}, "--encoding cp1252"),
        (b"PK\x03\x04", {}, "workbook"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "damaged"),
        ('{"v": 1, "y": "a"}\n{"v": 2,}\n', {}, "Line 2: each line must be one JSON object"),
        ('{"v": "12", "y": "a"}', {}, "stored as text. Pass --number v or --text v"),
        ('[{"v": 1, "y": "a"}]', {}, "JSON array"),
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


def test_other_encodings_and_bare_quotes_take_an_option(read):
    assert read('v\ty\n"é" too\ta\n'.encode("utf-16"), encoding="utf-16", quotes=False) == [
        ({"v": '"é" too'}, "a")
    ]


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_marks(number, marks):
    text = f"{number:,}".translate(str.maketrans(",.", marks))
    assert spellings.number(text, marks[1]) == float(number)


@given(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%d/%m/%y"]),
)
def test_dates_survive_any_spelling(day, spelling):
    assert spellings.date(day.strftime(spelling), day_first=True) == day.isoformat()


@given(
    st.lists(st.text('ab,;|\t"\n é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t|")
)
def test_text_survives_any_separator(tmp_path_factory, texts, separator):
    rows = [(f"x{text}x", "a") for text in texts]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows([("v", "y"), *rows])
    path = tmp_path_factory.getbasetemp() / "any-separator.csv"
    path.write_bytes(content.getvalue().encode())
    assert exemplars(path) == [({"v": text}, y) for text, y in rows]
