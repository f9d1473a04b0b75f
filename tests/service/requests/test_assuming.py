"""Assumed labels, when two replicas find the same rows due at the same time."""

from servers import blobs, eventually

# Each replica, having read the due rows, waits until the other has read them too.
MEET = """
import os, pathlib, time
from everlearn.service.requests import assuming
read, folder = assuming._due, pathlib.Path({folder!r})
def due(*arguments):
    seen, rows = read(*arguments)
    if rows:
        (folder / f"{{os.getpid()}}.due").touch()
        while len(list(folder.glob("*.due"))) < 2:
            time.sleep(0.01)
    return seen, rows
assuming._due = due
"""


def test_two_replicas_teach_each_assumed_label_once(start_server, new_postgres, tmp_path):
    url, prelude = new_postgres(), MEET.format(folder=str(tmp_path))
    one, other = (start_server(url, ready=False, prelude=prelude) for _ in range(2))
    one.wait_until_ready()
    other.wait_until_ready()
    rule = {"assume": {"y": False, "after_days": 1}}
    model = one.model(network={"hidden": [8]}, rehearsal={"idle": False}, late_labels=rule)
    (x, y), ids = blobs(100, classes=2), [f"p{n}" for n in range(50)]
    model.teach(x[:50], y[:50] == 1)
    model.answers(x[50:75].tolist(), ids[:25])
    model.on(other).answers(x[75:].tolist(), ids[25:])

    # The second lot gives the slower replica time to repeat the first, if it would.
    for last in 40, 50:
        one.sql("UPDATE pending SET created_at = created_at - 90000 WHERE number <= :n", n=last)
        eventually(lambda last=last: model.status()["position"]["stored"] >= 50 + last)
    for replica in one, other:
        assert model.on(replica).status("learned")["position"] == {"stored": 100, "learned": 100}
    assert len(list(tmp_path.glob("*.due"))) == 2
    taught = {row["id"]: (row["y"], row["count"]) for row in model.memory() if row["id"]}
    assert taught == dict.fromkeys(ids, (False, 1))
