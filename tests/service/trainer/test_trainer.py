"""A model that fails, floods or falls idle in its worker loses nothing and holds up no other."""

import numpy as np

from servers import SMALL, STILL, blobs, failing_on, in_workers, ok, refused

# However fast the machine, a model is still at work on whatever follows its first 100 rows.
STUCK_AT_100 = in_workers("""
import time
from everlearn.service.worker import applying
teach = applying.teach
def stuck(state, *arguments):
    while state.progress.learned >= 100:
        yield time.sleep(0.01)
    yield from teach(state, *arguments)
applying.teach = stuck
""")
UNLOADS_AT_ONCE = """
from everlearn.service.trainer import loading, trainer
trainer.UNLOAD_SECONDS, checkpoint = 0, loading.checkpoint
def noted(*arguments):
    print("Loading a checkpoint", flush=True)
    return checkpoint(*arguments)
loading.checkpoint = noted
"""


def test_an_entry_that_fails_is_set_aside_and_leaves_no_trace(start_server, database):
    server, (x, y) = start_server(database(), prelude=failing_on(13)), blobs(113)
    model = server.model(**STILL)
    model.teach(x[:100], y[:100])
    before = model.status()["fingerprint"]
    refused(model.send("exemplars", x[100:], y[100:], wait="learned"), 500, "101 to 113.*planted")
    status = model.status()
    assert (status["fingerprint"], status["memory"]["size"]) == (before, 100)
    assert [(each["first"], each["last"]) for each in status["set_aside"]] == [(101, 113)]

    model.call("DELETE", "exemplars/101", by="position")
    kept = model.call("GET", "set-aside")["exemplars"]
    assert np.array_equal(np.float32([row["x"] for row in kept]), x[101:])
    assert model.teach(x[101:], y[101:])["position"]["learned"] == 125


def test_rehearsal_that_fails_is_not_retried_for_ever(start_server):
    fails = "from everlearn.learning.learner import Learner; Learner.rehearsing = lambda _: 1 / 0"
    model = start_server(prelude=in_workers(fails)).model()
    model.teach(*blobs(100), wait="settled")
    (failure,) = model.status()["set_aside"]
    assert "ZeroDivisionError" in failure["error"]


def test_a_flooded_model_does_not_starve_another(start_server):
    server = start_server(prelude=STUCK_AT_100, env={"EVERLEARN_WORKERS": "1"})
    flooded, other = server.model(**SMALL), server.model(**SMALL)
    flooded.teach(*blobs(100))
    flooded.teach(*blobs(100_000), wait="stored")
    other.teach([[0], [1]], ["a", "b"])
    assert flooded.status()["position"] == {"stored": 100_100, "learned": 100}


def test_after_a_clean_stop_predictions_do_not_wait_for_the_backlog(start_server):
    server, (x, y) = start_server(prelude=STUCK_AT_100), blobs(1000)
    model = server.model(**SMALL)
    model.teach(x[:100], y[:100])
    model.call("POST", "snapshots")  # a checkpoint
    model.teach(x[100:], y[100:], wait="stored")
    server.stop()
    server.start()
    assert ok(model.send("predictions", x[:1]))["position"] == 100


def test_an_unused_model_is_unloaded_and_comes_back_the_same(server, start_server):
    unloading = start_server(prelude=UNLOADS_AT_ONCE)
    kept, unloaded = server.model(**STILL), unloading.model(**STILL)
    for model in kept, unloaded:
        for seed in range(3):
            model.teach(*blobs(100, seed=seed))
            model.status("settled")
            model.call("GET", "quality")
    assert unloading.log.count("Loading a checkpoint") >= 3
    assert unloaded.status()["fingerprint"] == kept.status()["fingerprint"]
