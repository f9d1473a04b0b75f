"""What the client sends again and what it does not, against real and scripted servers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from everlearn import Client, EverlearnError, Model, Unavailable, Unfinished
from everlearn.client import batches
from servers import blobs, eventually, failing_on, free_port

ACCEPTED = 200, {"accepted": 1, "position": {"stored": 1, "learned": 1}}
LATE = 202, ACCEPTED[1]
DROP = None, None


def problem(status, kind):
    return status, {"type": f"urn:everlearn:{kind}", "detail": "Not now."}


class Scripted(BaseHTTPRequestHandler):
    """Gives its server's answers in turn, and the last one for ever."""

    def do_POST(self):
        script, keys = self.server.script, self.server.keys
        self.rfile.read(int(self.headers["content-length"]))
        status, body = script[min(len(keys), len(script) - 1)]
        keys.append(self.headers["idempotency-key"])
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def model(*script, **options):
            server.script, server.keys = script, []
            client = Client(f"http://127.0.0.1:{server.server_port}", **options)
            return Model(client._connection, "m"), server.keys

        yield model
        server.shutdown()


def test_teaching_is_sent_again_under_one_key(scripted):
    troubles = problem(429, "journal-full"), DROP, problem(503, "unavailable"), LATE
    model, keys = scripted(*troubles, ACCEPTED)
    assert model.teach("a", "b").accepted == 1
    model.teach("a", "b")
    assert len(keys) == 6 and len(set(keys[:5])) == 1 and keys[5] != keys[0]


@pytest.mark.parametrize(
    ("answer", "error", "stored", "in_doubt"),
    [
        (problem(429, "journal-full"), Unavailable, 0, 0),
        (DROP, Unavailable, 0, 1),
        (problem(500, "internal"), EverlearnError, 0, 1),
        (LATE, Unfinished, 1, 0),
    ],
)
def test_giving_up_says_what_is_stored(scripted, answer, error, stored, in_doubt):
    model, _ = scripted(answer, timeout=0.2, retry_for=0.2)
    with pytest.raises(error) as caught:
        model.teach("a", "b")
    assert (caught.value.stored, caught.value.in_doubt) == (stored, in_doubt)


def test_a_body_that_was_not_taken_is_sent_again_even_if_it_is_not_repeatable(scripted):
    model, requests = scripted(problem(429, "busy"), problem(408, "too-slow"), (200, {}))
    model.restore(1)
    assert len(requests) == 3


def test_rows_are_known_to_be_stored_after_a_202(scripted):
    model, _ = scripted(LATE, DROP, retry_for=0.2)
    with pytest.raises(Unavailable) as caught:
        model.teach("a", "b")
    assert (caught.value.stored, caught.value.in_doubt) == (1, 0)


@pytest.mark.parametrize("answer", [DROP, problem(503, "unavailable"), LATE])
def test_a_restore_that_may_have_happened_is_not_repeated(scripted, answer):
    model, requests = scripted(answer)
    with pytest.raises((Unavailable, Unfinished), match=r"may have been done|will still do"):
        model.restore(1)
    assert len(requests) == 1


def test_a_server_that_never_answered_is_not_waited_for():
    with pytest.raises(Unavailable, match="everlearn serve"):
        Client(f"http://127.0.0.1:{free_port()}", retry_for=3600).model("m")


def test_a_crash_mid_stream_loses_and_doubles_nothing(start_server):
    server, (x, y) = start_server(), blobs(1000)
    spec = {"network": {"hidden": [8]}, "rehearsal": {"idle": False}}
    model = Client(server.url, key="").model("m", task="classification", **spec)
    taught = []

    def stream():
        for start in range(0, len(x), 10):
            taught.append(model.teach(x[start : start + 10], y[start : start + 10], wait="stored"))

    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        eventually(lambda: taught)
        server.kill()
        before = len(taught)
        server.start()
        streaming.result()
    assert before < len(taught)
    assert model.status("learned").position.stored == len(x)
    assert [each.count for each in model.exemplars()] == [1] * len(x)


def test_a_batch_that_could_not_be_learned_is_reported_even_if_it_is_not_the_last(start_server):
    client = Client(start_server(prelude=failing_on(6, batches.ROWS)).url, key="")
    model, (x, y) = client.model("m", task="classification"), blobs(batches.ROWS + 5)
    with pytest.raises(EverlearnError, match="were stored, but learning failed"):
        model.teach(x, y)
    assert model.status().memory.size == 5
