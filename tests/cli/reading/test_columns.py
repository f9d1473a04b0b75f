"""What a column's cells mean: numbers, dates, text or answers."""

from collections import Counter
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cli.reading.reader import model
from everlearn.cli.reading import iso_dates, spellings
from everlearn.cli.reading.survey import Survey
from everlearn.cli.terminal import BadInput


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


def test_fractions_stored_as_text_are_numbers(read):
    assert read('{"v": "2.5", "y": "1.5"}\n{"v": "3", "y": "2"}') == [
        ({"v": 2.5}, 1.5),
        ({"v": 3}, 2),
    ]


def test_one_message_names_every_doubtful_column(read):
    with pytest.raises(BadInput, match=r"(?s)'a'.*--number a.*'b'.*--dates.*--decimal.*--task"):
        read('a,b,c,y\n5 kg,01/02/2024,"1,234",1\n')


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
