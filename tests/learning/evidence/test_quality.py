import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.learning.batch import Forecast
from everlearn.learning.evidence.quality import HISTORY_POINTS, RECENT_ROWS, Quality
from everlearn.learning.evidence.scores import score


def answered(seed, rows, classes=4):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(classes, 0.3), rows), rng.integers(classes, size=rows)


def scored_in_parts(chances, truth, parts):
    quality = Quality(None)
    for rows in np.array_split(np.arange(len(truth)), parts):
        quality.count(truth[rows])
        quality.add(score(Forecast(chances[rows]), truth[rows]))
    return quality


@given(st.integers(0, 99), st.integers(50, 2500), st.integers(1, 9))
def test_class_figures_match_their_definitions(seed, rows, parts):
    chances, truth = answered(seed, rows)
    quality, said = scored_in_parts(chances, truth, parts), chances.argmax(axis=1)
    right, sure = said == truth, chances.max(axis=1) >= 0.7
    figures = quality.all_time.figures()
    assert figures["accuracy"] == pytest.approx(right.mean())
    recalls = [right[truth == c].mean() for c in np.unique(truth)]
    assert figures["balanced_accuracy"] == pytest.approx(np.mean(recalls))
    losses = -np.log(np.maximum(chances[np.arange(rows), truth], 1e-6))
    assert figures["log_loss"] == pytest.approx(losses.mean())
    rates = np.bincount(truth) / rows
    assert figures["baseline_accuracy"] == pytest.approx(rates.max())
    assert figures["baseline_log_loss"] == pytest.approx(-np.log(rates[truth]).mean())
    assert quality.recent().figures()["accuracy"] == pytest.approx(right[-RECENT_ROWS:].mean())
    (at_70,) = (row for row in quality.all_time.by_threshold() if row["confidence"] == 0.7)
    assert at_70["precision"] == pytest.approx(right[sure].mean())
    assert at_70["recall"] == pytest.approx((right & sure).mean())
    true_class, class_said, count = quality.all_time.confusions()[0]
    assert count == ((truth == true_class) & (said == class_said)).sum()


@given(st.integers(0, 99), st.sampled_from([None, 0]))
def test_merging_or_retiring_a_class_keeps_the_figures_consistent(seed, into):
    chances, truth = answered(seed, 300)
    quality, said = scored_in_parts(chances, truth, 3), chances.argmax(axis=1)
    quality.move_class(2, into)
    if into is None:
        kept = (truth != 2) & (said != 2)
        truth, said = truth[kept], said[kept]
    else:
        truth, said = np.where(truth == 2, 0, truth), np.where(said == 2, 0, said)
    for totals in (quality.all_time, quality.recent()):
        assert totals.figures()["count"] == len(truth)
        assert totals.figures()["accuracy"] == pytest.approx((truth == said).mean())
        commonest = np.bincount(truth).max() / len(truth)
        assert totals.figures()["baseline_accuracy"] == pytest.approx(commonest)
        assert totals.by_threshold()[0]["precision"] == pytest.approx((truth == said).mean())


def test_r2_is_exact_for_large_targets_with_gaps():
    rng, quality = np.random.default_rng(0), Quality(2)
    truth = 1e12 + rng.standard_normal((500, 2))
    said = truth + 0.5 * rng.standard_normal((500, 2))
    truth[::2, 1] = np.nan
    quality.add(score(Forecast(said, said[..., None] + [-0.5, 0.5]), truth))
    second, taught = quality.all_time.by_output()[1], slice(1, None, 2)
    errors = (truth - said)[taught, 1]
    assert second["r2"] == pytest.approx(1 - (errors**2).mean() / truth[taught, 1].var(), abs=1e-4)
    assert second["interval_coverage"] == (np.abs(errors) <= 0.5).mean()


def test_the_best_of_many_small_audits_is_not_the_luckiest():
    rng, quality, rows = np.random.default_rng(0), Quality(None), np.full(200, 5)
    for _ in range(50):
        quality.note_audit(rng.binomial(rows, 0.8) / rows, rows)
    assert quality.best == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("outputs", "totals"),
    [
        (None, {"answers": (3, 8, 2), "truths": (3,), "pairs": (3, 3), "sums": (3,)}),
        (1, {"origin": (1,), "sums": (7, 1)}),
    ],
)
def test_the_state_of_format_1_loads(outputs, totals):
    classes = 0 if outputs else 3
    shapes = {"seen": classes, "best": classes, "window": (2, 1, 6), "keys": 2, "history": (1, 7)}
    shapes |= {f"all_time.{key}": shape for key, shape in totals.items()}
    types = {"seen": np.int64, "keys": np.int64, "all_time.pairs": np.int32}
    state = {key: np.ones(shape, types.get(key, float)) for key, shape in shapes.items()}
    again = Quality.load(outputs, classes, state).state()
    assert again.keys() - state.keys() == {"unscored", "positions", "weights", "ranking"}
    assert all(np.array_equal(again[key], state[key]) for key in state)
    with pytest.raises(ValueError, match="wrong shape"):
        Quality.load(outputs, classes, state | {"all_time.sums": np.ones(2)})


def test_the_history_is_bounded_and_covers_the_whole_life():
    quality = scored_in_parts(*answered(0, 10), 1)
    for position in range(100, 300_001, 100):
        quality.mark_history(position, position)
    positions = np.array([point["position"] for point in quality.points()])
    assert len(positions) <= HISTORY_POINTS
    assert (positions[0], positions[-1]) == (100, 300_000)
    assert np.diff(positions).max() < 15_000
