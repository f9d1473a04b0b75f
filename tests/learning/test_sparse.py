"""The table of word weights stays bounded and exact, and the memory returns what it was given."""

import numpy as np
import pytest

from everlearn.learning import sparse
from everlearn.learning.features import Fields, featurise
from everlearn.learning.sparse import SparseLayer, SparseRows, digests, stack

UNITS = 8


def hashed(*texts):
    records = [{"text": text} for text in texts]
    return featurise(Fields().extended(records), records, None).sparse


def train(layer, rows, goal=1.0, steps=1, seed=0):
    rng = np.random.default_rng(seed)
    layer.admit(rows)
    for _ in range(steps):
        layer.step(layer.forward(rows, rng) - np.float32(goal))
    return layer


def test_training_moves_rows_towards_their_own_goals():
    rows, goals = hashed("my card was stolen", "reset the password"), np.array([[2], [-2]])
    result = train(SparseLayer(UNITS), rows, goals, steps=300).project(rows)
    assert np.abs(result - goals).max() < 0.6


def test_words_never_taught_add_nothing_even_once_admitted():
    layer = train(SparseLayer(UNITS), hashed("card stolen"), steps=5)
    others = featurise(Fields().extended([{"a": ""}]), [{"a": "quite different"}], None).sparse
    assert not layer.project(others).any()
    layer.admit(others)
    assert not layer.project(others).any()


def test_a_frozen_copy_ignores_later_training():
    layer, rows = train(SparseLayer(UNITS), hashed("card")), hashed("card", "password")
    frozen, before = layer.frozen(), layer.project(rows)
    train(layer, rows, steps=3)
    assert (frozen.project(rows) == before).all()
    assert (layer.project(rows) != before).any()


def test_a_few_categories_take_a_small_table():
    assert train(SparseLayer(256), hashed("red", "green", "blue")).table.nbytes < 50_000


def test_endless_new_words_neither_grow_the_table_nor_push_out_the_useful(monkeypatch):
    monkeypatch.setattr(sparse, "TABLE_WEIGHTS", 500 * UNITS)
    layer, useful = train(SparseLayer(UNITS), hashed("refund"), steps=50), hashed("refund")
    for batch in range(100):
        words = [f"{i * 7919:x}" for i in range(20 * batch, 20 * batch + 20)]
        train(layer, hashed(*words, *["refund"] * (batch % 5 == 0)), seed=batch)
    assert len(layer.table) == 500
    assert np.isin(useful.indices, layer.columns).all()
    assert np.isin(hashed(words[-1]).indices, layer.columns).all()


def test_a_batch_with_more_words_than_fit_keeps_its_commonest(monkeypatch):
    monkeypatch.setattr(sparse, "TABLE_WEIGHTS", 200 * UNITS)
    layer = train(SparseLayer(UNITS), hashed(*(f"refund {i * 7919:x}" for i in range(500))))
    assert np.isin(hashed("refund").indices, layer.columns).all()


def test_a_loaded_layer_continues_bit_for_bit(monkeypatch):
    monkeypatch.setattr(sparse, "TABLE_WEIGHTS", 100 * UNITS)
    batches = [hashed(f"order {i * 7919}", f"parcel {i * 104729}") for i in range(30)]
    layer = SparseLayer(UNITS)
    for rows in batches[:15]:
        train(layer, rows)
    twin = SparseLayer.from_state(layer.state())
    for rows in batches[15:]:
        train(layer, rows)
        train(twin, rows)
    assert all((array == twin.state()[name]).all() for name, array in layer.state().items())


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("table", lambda table: table[:, :3]),
        ("table", lambda table: table + 1),
        ("table", lambda table: table * np.nan),
        ("columns", lambda columns: columns + 2**21),
        ("columns", lambda columns: np.where(columns == columns[1], columns[2], columns)),
        ("energy", lambda energy: energy - 1e9),
        ("uses", lambda uses: uses[1:]),
    ],
)
def test_damaged_state_is_refused(name, damage):
    state = train(SparseLayer(UNITS), hashed("card")).state()
    with pytest.raises(ValueError, match="damaged"):
        SparseLayer.from_state(state | {name: damage(state[name])}, UNITS)


def test_slots_return_what_was_last_put_in_them():
    store, rows = SparseRows(), hashed("one", "two words", "three more words")
    store.put(np.array([0]), None)
    assert store.take(np.array([0])) is None
    store.put(np.array([7, 2, 4]), rows)
    store.put(np.array([2]), rows[[0]])
    store.clear(np.array([4]))
    expected = stack(rows[[0, 0]], 2, None, 3)
    assert (store.take(np.array([7, 2, 4, 0, 500])) != expected).nnz == 0


def test_only_equal_rows_have_equal_digests():
    first, again, other, empty = digests(stack(hashed("a b", "A  b", "b a"), 3, None, 1))
    assert first == again != other
    assert empty == 0


def test_beside_an_embedding_some_rows_train_without_their_words():
    layer, rows = train(SparseLayer(UNITS), hashed("red")), hashed(*["red"] * 1000)
    plain, embedded = (
        layer.forward(rows, np.random.default_rng(0), embedded=flag) for flag in (False, True)
    )
    assert plain.any(axis=1).all()
    assert 0.7 < embedded.any(axis=1).mean() < 0.8
