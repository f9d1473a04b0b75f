import io

import numpy as np
import pytest

from servers import blobs, npz, refused


@pytest.fixture(scope="module")
def model(each_server):
    model = each_server.model(rehearsal={"idle": False})
    model.teach(*blobs(2000, classes=8))
    return model


def test_an_untaught_model_does_not_guess(each_server):
    refused(each_server.model().send("predictions", [[1]]), 409, "learned nothing")


def test_probabilities_are_ranked_and_cut_to_top(model):
    x, y = blobs(1, classes=8, seed=1)
    (usual,), (every,), (none,) = (model.answers(x, **q) for q in ({}, {"top": 99}, {"top": 0}))
    chances = [each["p"] for each in every["probabilities"]]
    assert len(chances) == 8 and chances == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(1, abs=1e-4)
    assert usual["probabilities"] == every["probabilities"][:5]
    assert none == {"y": y[0], "confidence": chances[0]}


def test_a_row_is_answered_alone_and_changes_nothing(model):
    before, (x, _) = model.status(), blobs(1500, classes=8, seed=2)
    x[0] = 1e30
    together = model.answers(x)
    for row in (1, 1023, 1024, 1499):
        (alone,) = model.answers(x[row : row + 1])
        assert alone["y"] == together[row]["y"]
        assert alone["confidence"] == pytest.approx(together[row]["confidence"], abs=1e-4)
    assert model.status()["fingerprint"] == before["fingerprint"]


def test_a_binary_answer_says_the_same(model):
    x, _ = blobs(40, classes=8, seed=3)
    headers = dict.fromkeys(("Content-Type", "Accept"), "application/x-npz")
    reply = model.request("POST", "predictions", content=npz(x=x), headers=headers, top=2)
    arrays, answers = np.load(io.BytesIO(reply.content)), model.answers(x, top=2)
    assert arrays["y"].tolist() == [answer["y"] for answer in answers]
    assert arrays["top_p"].tolist() == [[p["p"] for p in a["probabilities"]] for a in answers]
    assert arrays["position"] == 2000


def test_explain_shows_the_nearest_exemplars(model):
    remembered = model.memory(limit=300)[17]
    near, far = model.answers([remembered["x"], [40] * 6], explain=3)
    assert [len(near["similar"]), near["similar"][0]["position"]] == [3, remembered["position"]]
    assert 0 <= near["novelty"] < far["novelty"] <= 1


def test_questions_are_checked_like_exemplars(model):
    refused(model.send("predictions", [[1, 2]]), 422, "2 numbers.*takes 6")
    refused(model.send("predictions", ["text"]), 422, "list of 6")
    refused(model.send("predictions", [[0] * 6], y=[1]), 422, "y does not belong")
