"""The table of token weights stays bounded, and keeps the tokens that matter."""

import numpy as np

from everlearn.learning.checkpoint import flatten, restore
from everlearn.learning.config import Tuning
from everlearn.learning.features.hashing import HASHES, SOURCES
from everlearn.learning.network import embedding
from learning.pupil import read, records

UNITS, GAINS = 8, np.ones(SOURCES, np.float32)


def blank(units=UNITS):
    return embedding.Embedding(1, units, Tuning(token_rate=1))


def hashed(*texts):
    return read(*records(text=texts)).tokens


def sums(table, rows):
    return table.select(rows, GAINS).sums()[0]


def train(table, rows, goal=1.0, steps=1, seed=0):
    rng = np.random.default_rng(seed)
    table.observe(rows)
    for _ in range(steps):
        selection = table.select(rows, GAINS, rng)
        selection.step(selection.sums() - np.float32(goal)).apply(0.05)
    return table


def has_lines(table, rows):
    return np.isin(rows.indices % HASHES, table.hashes).all()


def test_training_moves_rows_towards_their_own_goals():
    rows, goals = hashed("my card was stolen", "reset the password"), np.array([[2], [-2]])
    assert np.abs(sums(train(blank(), rows, goals, steps=300), rows) - goals).max() < 0.6


def test_words_never_taught_add_nothing_even_once_they_have_lines():
    table, others = train(blank(), hashed("card stolen"), steps=5), read({"a": "quite new"}).tokens
    assert not sums(table, others).any()
    table.observe(others)
    assert has_lines(table, others) and not sums(table, others).any()


def test_dropping_tokens_leaves_a_rows_sums_right_on_average():
    text = "my card was stolen on the train to work"
    table, rows = train(blank(), hashed(text), steps=20), hashed(*[text] * 2000)
    dropped = table.select(rows, GAINS, np.random.default_rng(0)).sums()[0]
    assert dropped.std(axis=0).min() > 0.01
    assert np.allclose(dropped.mean(axis=0), sums(table, hashed(text)), rtol=0.03)


def test_a_few_categories_take_a_small_table():
    assert train(blank(256), hashed("red", "green", "blue")).table.nbytes < 50_000


def test_endless_new_words_neither_grow_the_table_nor_push_out_the_useful(monkeypatch):
    monkeypatch.setattr(embedding, "MOST_LINES", 500)
    table = train(blank(), hashed("refund"), steps=50)
    for batch in range(100):
        words = [f"{i * 7919:x}" for i in range(20 * batch, 20 * batch + 20)]
        train(table, hashed(*words, *["refund"] * (batch % 5 == 0)), seed=batch)
    assert len(table.table) == 500
    assert has_lines(table, hashed("refund"))
    assert has_lines(train(table, hashed(*["voucher"] * 5)), hashed("voucher"))


def test_a_batch_with_more_words_than_fit_keeps_its_commonest(monkeypatch):
    monkeypatch.setattr(embedding, "MOST_LINES", 200)
    table = train(blank(), hashed(*(f"refund {i * 7919:x}" for i in range(500))))
    assert len(table.table) == 200 and has_lines(table, hashed("refund"))


def test_a_full_table_that_is_loaded_continues_bit_for_bit(monkeypatch):
    monkeypatch.setattr(embedding, "MOST_LINES", 100)
    table, batches = blank(), [hashed(f"order {i * 7919}", f"box {i * 104729}") for i in range(30)]
    for rows in batches[:15]:
        train(table, rows)
    twin = restore(blank(), dict(flatten(table)))
    for rows in batches[15:]:
        train(table, rows)
        train(twin, rows)
    assert all(np.array_equal(array, dict(flatten(twin))[key]) for key, array in flatten(table))
