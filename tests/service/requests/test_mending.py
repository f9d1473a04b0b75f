import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from servers import SMALL, STILL, blobs, eventually, in_workers, refused

NAMES = np.array(["a/b", "é ?", "c", "d"])


def taught(server, **spec):
    model, (x, y) = server.model(**spec), blobs(200)
    model.teach(x, NAMES[y])
    return model


def predicted(model, number):
    x, y = blobs(100, seed=1)
    model.status("settled")
    return set(model.predict(x[y == number]))


def test_paging_gives_each_exemplar_once_as_it_was_sent(each_server):
    model, (x, y) = taught(each_server, **STILL), blobs(200)
    rows = sorted(model.memory(limit=33), key=lambda row: row["position"])
    assert np.array_equal(np.float32([row["x"] for row in rows]), x)
    assert [row["y"] for row in rows] == NAMES[y].tolist()
    assert len(model.memory(y="é ?", limit=20)) == (y == 1).sum()
    refused(model.request("GET", "exemplars", y="e"), 404, "classes are")


def test_a_corrected_label_changes_the_answer(each_server):
    model, far = taught(each_server, network={"hidden": [16]}), [[30.0] * 6]
    model.teach(far, ["c"], ids=["x/1"])
    model.call("PATCH", "exemplars/x%2F1", {"y": "new"})
    model.status("settled")
    assert model.predict(far) == ["new"]
    assert model.call("GET", "exemplars/x%2F1")["y"] == "new"
    model.call("PATCH", "exemplars/5", {"y": "new"}, by="position")
    assert [row["position"] for row in model.memory(y="new")] == [5, 201]
    refused(model.request("PATCH", "exemplars/nobody", {"y": "typo"}), 404, "nobody.*is held")
    assert "typo" not in model.status()["classes"]


def test_a_numeric_id_is_never_mistaken_for_a_position(each_server):
    model = taught(each_server, **STILL)
    assert model.call("GET", "exemplars/5")["position"] == 5
    refused(model.request("DELETE", "exemplars/5"), 404, "by=position")
    refused(model.request("PATCH", "exemplars/5", {"y": "c"}), 404, "by=position")
    model.answers([[0] * 6], ids=[5])
    model.call("DELETE", "exemplars/5")
    refused(model.request("DELETE", "exemplars/5"), 404)
    assert len(model.memory()) == 200
    model.call("DELETE", "exemplars/5", by="position")
    assert 5 not in [row["position"] for row in model.memory()]


def test_renaming_merging_and_retiring_classes(each_server):
    model = taught(each_server, network={"hidden": [16]})
    assert model.call("PATCH", "classes/a%2Fb", {"y": "a"})["merged"] is False
    assert predicted(model, 0) == {"a"}
    assert model.call("PATCH", "classes/c", {"y": "d"})["merged"] is True
    assert predicted(model, 2) == predicted(model, 3) == {"d"}
    dropped = model.call("DELETE", "classes/a")["dropped"]
    assert dropped == (blobs(200)[1] == 0).sum() == 200 - len(model.memory())
    assert {p["y"] for p in model.answers([[0] * 6])[0]["probabilities"]} == {"é ?", "d"}

    model.teach([[30] * 6] * 5 + np.eye(5, 6), np.array(["late"] * 5), wait="settled")
    assert model.predict([[30] * 6]) == ["late"]
    seen = {each["y"]: each["seen"] for each in model.call("GET", "quality")["classes"]}
    assert seen["late"] == 5 and sum(seen.values()) == 205 - dropped
    refused(model.request("PATCH", "classes/d", {"y": 1}), 422, "strings")


def test_with_every_class_retired_there_is_nothing_to_say(server):
    model = server.model()
    model.teach([[0], [1]], [True, False])
    for label in ("true", "false"):
        model.call("DELETE", f"classes/{label}")
    refused(model.send("predictions", [[0]]), 409)
    refused(model.request("POST", "rebuild"), 409, "empty")
    model.teach([[0]], ["a"])
    assert model.predict([[0]]) == ["a"]


PAUSES_A_REBUILD = """
import os, time
from everlearn.learning import mending
rebuild = mending.rebuild
def paused(learner):
    for number, step in enumerate(rebuild(learner)):
        if number == 50:
            print("The rebuild is under way", flush=True)
        while number == 50 and not os.path.exists({go!r}):
            yield time.sleep(0.01)
        yield step
mending.rebuild = paused
"""


def test_a_rebuild_serves_the_old_weights_meanwhile(start_server, tmp_path):
    go, (x, y) = tmp_path / "go", blobs(100, seed=1)
    server = start_server(prelude=in_workers(PAUSES_A_REBUILD.format(go=str(go))))
    model = taught(server, **SMALL)
    old = model.answers(x)
    assert model.request("POST", "rebuild", timeout=0).status_code == 202
    eventually(lambda: "The rebuild is under way" in server.log)
    assert model.answers(x) == old
    go.touch()
    model.status("settled")
    assert model.answers(x) != old and model.accuracy(x, NAMES[y]) > 0.95


def test_labels_that_differ_in_unicode_form_or_outer_spaces_are_one_class(server):
    model, first = server.model(), unicodedata.normalize("NFD", "café")
    model.teach([[0], [1], [2], [3]], [first, "café", " café\t", "Café"], list("abcd"))
    model.answers([[4]], ids=["e"])
    model.call("POST", "labels", {"id": "e", "y": "café "})
    assert model.call("PATCH", "exemplars/a", {"y": " café"})["y"] == first
    assert model.status()["classes"] == [first, "Café"]
    assert len(model.memory(y="café")) == 4
    assert model.call("PATCH", "classes/Café", {"y": "café "}) == {"y": first, "merged": True}
    assert model.call("PATCH", "classes/café", {"y": "café"}) == {"y": "café", "merged": False}
    assert model.status()["classes"] == ["café"]


def test_mending_a_model_while_it_is_deleted_gives_404(each_server):
    mends = [
        ("DELETE", "exemplars/a"),
        ("PATCH", "exemplars/b", {"y": "b"}),
        ("PATCH", "classes/b", {"y": "b"}),
        ("POST", "snapshots"),
        ("POST", "snapshots/2/restore"),
        ("PATCH", "", {"memory": {"capacity": 5}}),
        ("GET", "quality"),
    ]
    with ThreadPoolExecutor(8) as pool:
        for turn in range(len(mends) + 1):
            model = each_server.model(**SMALL)
            model.teach([[0], [1]], ["a", "b"], ["a", "b"])
            model.call("POST", "snapshots")
            requests = [*mends[:turn], ("DELETE",), *mends[turn:]]
            replies = [pool.submit(model.request, *request) for request in requests]
            assert {reply.result().status_code for reply in replies} <= {200, 201, 404}
