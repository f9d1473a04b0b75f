import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.learning.evidence.ranking import MOST_ROWS, POSITIVES, Ranking, ranked


@given(st.integers(0, 99))
def test_the_areas_match_their_definitions_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    p, weights, hit = rng.random(60).round(1), rng.integers(1, 4, 60), np.arange(60) % 5 == 0
    figures = ranked(p, hit, weights)
    p, hit = p.repeat(weights), hit.repeat(weights)
    assert figures["roc_area"] == pytest.approx(np.sign(p[hit, None] - p[~hit]).mean() / 2 + 0.5)
    precisions = [hit[p >= level].mean() for level in p[hit]]
    assert figures["precision_recall_area"] == pytest.approx(np.mean(precisions))


def test_a_thinned_window_has_enough_positives_and_the_figures_of_all_its_rows():
    rng, ranking, rows = np.random.default_rng(0), Ranking(), 300_000
    p = 1 / (1 + np.exp(7.5 - 1.5 * rng.standard_normal(rows)))
    hit, ones = rng.random(rows) < p, np.ones(rows)
    notes = np.column_stack([ones.cumsum(), 0 * ones, hit, ones])
    for part in np.split(np.arange(rows), 600):
        ranking.add(notes[part], np.column_stack([1 - p[part], p[part]]), np.bincount(hit))
    figures = ranking.figures(1)
    exact = ranked(*(each[figures["from"] - 1 :] for each in (p, hit, ones)))
    assert len(ranking.rows) <= MOST_ROWS and figures["positives"] == POSITIVES
    assert figures["roc_area"] == pytest.approx(exact["roc_area"], abs=0.02)
    for ours, theirs in zip(figures["thresholds"][:9], exact["thresholds"], strict=False):
        assert ours == pytest.approx(theirs, rel=0.2)
