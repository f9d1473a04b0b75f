"""Only what changed is published and written, and the other side still gets exactly the whole."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlearn.learning.steps import finish
from everlearn.service.errors import Damaged
from everlearn.service.model import parts
from everlearn.service.model.checking import admit
from everlearn.service.model.entries import Teach
from everlearn.service.model.patches import Patcher, patched
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.spec import Spec
from everlearn.service.model.state import Progress
from everlearn.service.worker import applying
from everlearn.service.worker.messages import Extras
from everlearn.service.worker.working import WorkingCopy

SHAPES = st.sampled_from([(7,), (256,), (512,), (9, 4), (12, 4), (2, 5, 3), (3, 5, 3)])
TYPES = st.sampled_from(["f4", "f8", "u2", "i8", "i1"])


@given(st.lists(st.tuples(st.sampled_from("ab"), SHAPES, TYPES, st.integers(0, 3)), max_size=12))
def test_patches_keep_a_copy_equal_whatever_changes(changes):
    rng, patcher, arrays, copies = np.random.default_rng(0), Patcher(), {}, {}
    for key, shape, dtype, count in changes:
        if key not in arrays or not count:
            arrays = (
                {key: np.zeros(shape, dtype)} if count else {**arrays, key: np.ones(shape, dtype)}
            )
        flat = arrays[key].reshape(-1)
        flat[rng.integers(len(flat), size=count)] = rng.integers(100, size=count)
        before, held = copies, {key: array.copy() for key, array in copies.items()}
        copies = patched(copies, patcher.patches(arrays))
        for key, array in arrays.items():
            np.testing.assert_array_equal(copies[key], array, strict=True)
        np.testing.assert_equal(before, held)


def test_a_change_of_sign_alone_is_seen():
    array = np.zeros((100, 8), np.float32)
    patcher = Patcher({"a": array})
    array[42, [1, 3]] = -0.0
    (patch,) = patcher.patches({"a": array})
    assert patch.rows.tolist() == [42]


def teach(copy, texts):
    lesson = Rows(RawInputs(None, [{"text": t} for t in texts]), [len(t) % 3 for t in texts])
    schema, targets = admit(copy.state.schema, lesson, copy.state.spec)
    copy.state.use(schema.text)
    finish(applying.teach(copy.state, Teach.of(lesson, targets), 0))
    copy.state.progress.learned += len(texts)


@pytest.fixture
def taught():
    copy, rng = WorkingCopy(), np.random.default_rng(0)
    copy.start_blank(Spec(task="classification"), Progress(), 0)
    teach(copy, [" ".join(map(str, rng.integers(10**6, size=5))) for _ in range(500)])
    return copy


def test_a_view_never_changes_and_one_more_row_sends_little(taught):
    first = taught.publish()
    view, arrays = first.opened([])
    asked = RawInputs(None, [{"text": "one more"}]).features(view.schema.fields)
    before = view.predictor.predict(asked).values
    teach(taught, ["one more"])
    second = taught.publish()
    newer, _ = second.opened(arrays)
    assert newer.predictor.fingerprint == taught.state.learner.predictor().fingerprint
    assert np.array_equal(view.predictor.predict(asked).values, before)
    assert not np.array_equal(newer.predictor.predict(asked).values, before)
    sent = [sum(patch.values.nbytes for patch in each.patches) for each in (first, second)]
    assert sent[1] < sent[0] / 10


def test_a_checkpoint_builds_on_the_last_and_misses_no_part(taught):
    first = taught.checkpoint(Extras())[0].saved
    teach(taught, ["one more"])
    second = taught.checkpoint(Extras())[0].saved
    assert second.first_part == first.first_part
    assert sum(map(len, second.parts)) < sum(map(len, first.parts)) / 10
    whole = second._replace(parts=[*first.parts, *second.parts])
    np.testing.assert_equal(parts.joined(whole).learner, taught.state.stored().learner)
    with pytest.raises(Damaged, match="missing"):
        parts.joined(second._replace(parts=first.parts))
    assert taught.checkpoint(Extras(whole_weights=True))[0].saved.first_part > second.last_part
