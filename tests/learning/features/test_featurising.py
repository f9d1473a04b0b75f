"""Records become the same numbers whatever they are sent with, now and in later versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.learning.features import Fields, featurise, hashing, text_of
from everlearn.learning.features.dates import moment_of
from learning.pupil import read

numbers = st.floats(-1e30, 1e30) | st.integers(-(10**30), 10**30)
values = {
    "amount": numbers,
    "count": numbers,
    "urgent": st.booleans(),
    "place": st.lists(numbers, min_size=2, max_size=2),
    "subject": st.text(max_size=20),
    "body": st.text("ab 語?\n", max_size=20) | st.datetimes().map(str),
}
record = st.fixed_dictionaries({}, optional=values).filter(bool)
records = st.lists(record, min_size=1, max_size=6)


def columns(text):
    return set(read({"text": text}).tokens.indices.tolist())


def entries(features):
    parts = features.numbers, features.tokens
    return [([], []) if p is None else (p.indices.tolist(), p.data.tolist()) for p in parts]


def test_the_hash_is_pinned_because_stored_weights_depend_on_it():
    assert sum(columns("Card lost, again!")) == 19733020
    assert sorted(columns("返金")) == [109134, 229801, 309997, 391008, 399694]
    assert sum(columns("2024-03-09T18:30:00Z")) == 11987886


@given(records)
def test_a_row_does_not_depend_on_the_others(rows):
    fields = Fields().extended(rows)
    together = featurise(fields, rows, None)
    for number, row in enumerate(rows):
        alone, among = featurise(fields, [row], None), together[number : number + 1]
        assert entries(alone) == entries(among)


@given(records, records, st.booleans())
def test_later_fields_only_add_absent_columns(early, late, encoded):
    embeddings = np.ones((len(early), 3), np.float32) if encoded else None
    fields = Fields().extended(early)
    before, after = (featurise(f, early, embeddings) for f in (fields, fields.extended(late)))
    assert after.groups[: len(before.groups)] == before.groups
    assert sum(after.groups) == after.numbers.shape[1]
    assert entries(after) == entries(before)


@given(record)
def test_key_order_nulls_and_unknown_fields_mean_nothing(row):
    reworded = dict.fromkeys(values) | dict(reversed(row.items()))
    fields = Fields().extended([row])
    assert Fields().extended([reworded]) == fields
    plain, other = (featurise(fields, [r], None) for r in (row, reworded | {"never": "taught"}))
    assert entries(plain) == entries(other)


def test_absent_differs_from_zero_false_and_the_empty_string():
    both = read({"n": 0, "b": False, "s": "", "other": 1}, {"other": 1})
    assert np.diff(both.numbers.indptr).tolist() == [3, 1]
    assert both[:1].tokens.nnz > 0 == both[1:].tokens.nnz


def test_blocks_of_text_join_without_a_seam(monkeypatch):
    rows = [{"a": f"ticket number {i}", "b": "x" * i} for i in range(30)]
    whole = read(*rows)
    monkeypatch.setattr(hashing, "BLOCK", 50)
    assert entries(read(*rows)) == entries(whole)


def test_case_spacing_and_variant_characters_are_evened_out():
    assert columns("  STRASSE\tcafe\u0301 \uff21\uff22 ") == columns("straße café ab")


@pytest.mark.parametrize(
    ("one", "other"), [("<=50K", ">50K"), ("A+", "A-"), ("dog bites man", "man bites dog")]
)
def test_punctuation_and_word_order_tell_strings_apart(one, other):
    assert columns(one) != columns(other)


@pytest.mark.parametrize(
    ("text", "related", "unrelated"),
    [
        ("refunded", "refunds", "password"),
        ("возврата", "возвраты", "пароль"),
        ("我想申请退款", "退款还没到", "忘记密码了"),
        ("ขอคืนเงินครับ", "ยังไม่ได้คืนเงิน", "ลืมรหัสผ่าน"),
        ("भुगतान", "भुगतानों", "पासवर्ड"),
    ],
)
def test_related_words_share_columns_in_any_script(text, related, unrelated):
    assert len(columns(text) & columns(related)) > 1 + len(columns(text) & columns(unrelated))


def test_one_value_in_two_fields_is_two_things():
    both = read({"from": "Paris"}, {"to": "Paris"})
    assert not set(both[:1].tokens.indices) & set(both[1:].tokens.indices)


def test_long_text_weighs_no_more_than_short():
    both = read({"text": "yes"}, {"text": " ".join(f"word{i}" for i in range(5000))})
    short, long = both.tokens.power(2).sum(axis=1)
    assert long == pytest.approx(short, rel=1e-3)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-09T18:05",
        "2024-03-09 18:30:00",
        "2024-03-09t18:59:59.25z",
        "2024-03-09T18:00+09:00",
    ],
)
def test_a_time_is_read_as_its_place_in_time_and_the_parts_that_come_round(spelling):
    moment = moment_of(spelling)
    assert (moment.month, moment.day_of_month, moment.weekday, moment.hour) == (3, 9, 5, 18)
    assert 8.75 <= moment.days - moment_of("2024-03-01").days < 8.8
    assert columns(spelling) == columns("2024-03-09T18:00:00")


@pytest.mark.parametrize("text", ["", "2024-02-30", "2024-03-09 sale", "25:00", "20240309"])
def test_what_only_resembles_a_date_is_text(text):
    assert moment_of(text) is None


def test_the_encoder_reads_known_strings_but_not_dates():
    taught = {"subject": "Hello", "body": "Lost card", "day": "2024-03-09", "n": 1}
    assert text_of(Fields().extended([taught]), taught | {"new": "x"}) == "Lost card\nHello"


@pytest.mark.parametrize(("fancy", "plain"), [("Reçu créé", "recu cree"), ("can\u2019t", "can't")])
def test_accents_and_curly_apostrophes_only_add_to_the_plain_spelling(fancy, plain):
    assert columns(fancy) > columns(plain)


def test_a_slip_in_a_short_word_keeps_part_of_it():
    assert len(columns("card") & columns("cart")) > len(columns("card") & columns("loan"))
    assert len(columns("card") & columns("cadr")) > len(columns("card") & columns("loan"))
