"""What a record may hold, and what its sender is told when it holds something else."""

import json

import pytest

from everlearn.learning.features import BadRecord, Fields

GOOD = {"amount": 1.5, "urgent": True, "text": "hi", "place": [1, 2]}
FIELDS = Fields().extended([GOOD])


@pytest.mark.parametrize("check", [FIELDS.extended, FIELDS.check])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"amount": "12"}, "'amount' is a string, but was first taught as a number"),
        ({"amount": True}, "'amount' is a boolean"),
        ({"urgent": 1}, "'urgent' is a number"),
        ({"text": {"a": 1}}, "'text' is a nested object"),
        ({"amount": float("nan")}, "'amount' .* not finite"),
        ({"amount": 1e39}, "'amount' .* beyond"),
        ({"amount": -(10**400)}, "'amount' .* beyond"),
        ({"place": [1, 2, 3]}, "'place' is a list of 3 numbers, .* a list of 2"),
        ({"place": [1, None]}, "'place' is a list of something other than numbers"),
        ({"place": [1, float("nan")]}, "'place' .* not finite"),
        ({"amount": None}, "at least one"),
    ],
)
def test_a_bad_value_is_refused_with_its_row_and_field(check, record, message):
    with pytest.raises(BadRecord, match=message) as caught:
        check([GOOD, record])
    assert caught.value.row == 1


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"tags": ["a", 2]}, "'tags' .* only strings"),
        ({"tags": ["a"] * 1001}, "'tags' has over 1,000"),
        ({"n" * 201: 1}, "longer than 200"),
        ({f"f{i}": 1 for i in range(997)}, "1,000"),
        ({"wide": [0] * 16_381}, "'wide' .* 16,384"),
    ],
)
def test_a_bad_new_field_is_refused_in_teaching_and_ignored_in_predicting(record, message):
    with pytest.raises(BadRecord, match=message):
        FIELDS.extended([record])
    FIELDS.check([GOOD | record])


def test_a_misspelt_question_is_told_the_known_names():
    with pytest.raises(BadRecord, match="'amount', 'place', 'text', 'urgent'"):
        FIELDS.check([{"txet": "hi"}])


def test_fields_grow_only_at_the_end_and_only_for_a_value():
    assert FIELDS.extended([{"amount": 7, "age": None}]) is FIELDS
    assert FIELDS.extended([{"z": 1}, {"b": 1, "a": 1}]).names == (*FIELDS.names, "z", "a", "b")


def test_a_string_field_takes_dates_categories_and_text_in_any_order():
    rows = [{"due": "2024-03-09"}, {"due": "never"}, {"due": "as soon as you can"}]
    assert Fields().extended(rows) == Fields().extended(rows[::-1])


def test_fields_survive_json():
    assert Fields.from_json(json.loads(json.dumps(FIELDS.to_json()))) == FIELDS


@pytest.mark.parametrize(
    "stored",
    [
        None,
        ["amount"],
        [{"name": "a", "kind": "date", "width": 1}],
        [{"name": "a", "kind": "number", "width": 2}],
        [{"name": "a", "kind": "list", "width": 10**9}],
        [{"name": "a", "kind": "string", "width": 0}] * 2,
    ],
)
def test_stored_nonsense_is_refused(stored):
    with pytest.raises(ValueError, match="field"):
        Fields.from_json(stored)
