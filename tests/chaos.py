"""A mixed workload under SIGKILL, checked against a plain model of what was acknowledged."""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, count, cycle, islice, takewhile
from typing import NamedTuple

import httpx

from servers import Model, ok

SPEC = {"task": "classification", "network": {"hidden": [16]}}
CLASSES = ("a", "b", "c", "d")
PROBES = [{"x": {"note": "like no other row", "n": n}} for n in (0.1, 0.5, 0.9)]
LOSES_WORKERS = "keeps losing its worker"  # what the server says after three losses in a row
OPERATIONS = {
    **{"teach": 30, "ask": 8, "label": 8, "rehearse": 5, "correct": 6, "relabel": 3, "undo": 4},
    **{"snapshot": 4, "pin": 3, "erase": 5, "restore": 3, "rebuild": 1, "check": 6, "unpin": 2},
    "recreate": 1,
}
"""How often each is drawn. A client begins by doing each once, in this order."""


class Held(NamedTuple):
    x: dict
    y: str
    position: int | None
    """None for a correction, which outlasts the undoing of its row."""


class Client:
    """Owns one model, repeats each request until it is answered, and knows what should be held."""

    def __init__(self, server, seed):
        self.http = httpx.Client(base_url=server.url, timeout=120, trust_env=False)
        self.model, self.random = Model(self.http, f"chaos-{seed}"), random.Random(seed)
        self.serial, self.erased, self.counts = count(), [], Counter()
        self.is_rehearsing = self.must_check = False
        self.create()

    def until_answered(self, method, route="", json=None, also=(), **options):
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                self.attempts += 1
                reply = self.model.request(method, route, json, **options)
                if reply.status_code in also:
                    return None
                if reply.status_code != 202 and LOSES_WORKERS not in reply.text:
                    return ok(reply)
            time.sleep(0.05)
        raise TimeoutError(f"{method} {route}")

    def new_rows(self, most=30):
        ids = [f"{self.model.name}-{n}" for n in islice(self.serial, self.random.randint(1, most))]
        return {id: {"note": f"<{id}>", "n": self.random.random()} for id in ids}

    def true_label(self, x):
        """There must be something to learn, or rehearsal would keep the weights as they are."""
        return CLASSES[int(3 * x["n"])]

    def note_taught(self, rows):
        for id, x in rows.items():
            self.stored += 1
            self.held[id] = Held(x, self.true_label(x), self.stored)

    def some(self, ids, most=1):
        ids = [id for id in ids if id not in CLASSES]
        return self.random.sample(ids, min(len(ids), self.random.randint(1, most)))

    def create(self):
        """Each class gets a row that stays: a class that went would change the pinned answers."""
        self.attempts, self.pending, self.snapshots, self.pinned = 0, {}, {}, None
        self.held = {y: Held({"note": y, "n": n / 3}, y, n + 1) for n, y in enumerate(CLASSES)}
        self.stored, self.corrections = len(self.held), set()
        self.until_answered("PUT", json=SPEC)
        rows = [{"id": id, "x": row.x, "y": row.y} for id, row in self.held.items()]
        self.until_answered("POST", "exemplars", rows, headers={"Idempotency-Key": "first"})

    def recreate(self):
        self.check()
        self.until_answered("DELETE", also=[404])
        self.create()

    def teach(self):
        rows, wait = self.new_rows(), self.random.choice(["stored", "stored", "learned"])
        body = [{"id": id, "x": x, "y": self.true_label(x)} for id, x in rows.items()]
        key = {"Idempotency-Key": body[0]["id"]}
        self.until_answered("POST", "exemplars", body, headers=key, wait=wait)
        self.note_taught(rows)

    def ask(self):
        self.until_answered("GET", wait="learned")
        rows = self.new_rows()
        self.until_answered("POST", "predictions", [{"id": id, "x": x} for id, x in rows.items()])
        self.pending |= rows

    def label(self):
        if not self.pending:
            self.ask()
        body = [{"id": id, "y": self.true_label(x)} for id, x in self.pending.items()]
        assert self.until_answered("POST", "labels", body)["missing"] == []
        self.note_taught(self.pending)
        self.pending = {}

    def rehearse(self):
        """Either ask for it, or keep quiet until it has happened."""
        wait = self.random.choice(["settled", "stored"])
        before = self.until_answered("GET", wait="learned")
        self.is_rehearsing = not before["settled"]
        while not (after := self.until_answered("GET", wait=wait))["settled"]:
            time.sleep(0.05)
        self.is_rehearsing = False
        self.counts["rehearsal seen to change the weights"] += (
            after["fingerprint"] != before["fingerprint"]
        )

    def correct(self):
        """Taught rows and predicted ones by their ids, and new ones with their inputs."""
        rows = {id: self.held[id].x for id in self.some(self.held, 3)}
        rows |= {id: self.pending.pop(id) for id in self.some(self.pending)}
        body = [{"id": id} for id in rows]
        rows |= (new := self.new_rows(2))
        body += [{"id": id, "x": x} for id, x in new.items()]
        body = [row | {"y": self.random.choice(CLASSES)} for row in body]
        self.attempts = 0
        changes = self.until_answered("POST", "corrections", body)["corrections"]
        assert [change["after"] for change in changes] == [row["y"] for row in body]
        self.held |= {row["id"]: Held(rows[row["id"]], row["y"], None) for row in body}
        # Corrections have no idempotency key, so each attempt that arrived has taken positions.
        possible = [self.stored + len(body) * (n + 1) for n in range(self.attempts)]
        before, self.stored = self.stored, self.until_answered("GET")["position"]["stored"]
        assert self.stored in possible
        self.corrections |= set(range(before + 1, self.stored + 1))

    def relabel(self):
        for id in self.some(self.held):
            self.until_answered("PATCH", f"exemplars/{id}", {"y": "d"})
            self.held[id] = Held(self.held[id].x, "d", None)

    def undo(self):
        """Any run of taught rows, whichever requests they came in."""
        self.teach()
        taught = [p for p in range(len(CLASSES) + 1, self.stored + 1) if p not in self.corrections]
        first = self.random.choice(taught)
        run = range(first, first + self.random.randint(1, 40))
        run = list(takewhile(taught.__contains__, run))
        self.until_answered("POST", "undo", {"from": first, "to": run[-1]})
        self.held = {id: row for id, row in self.held.items() if row.position not in run}
        self.check()

    def erase(self):
        for id in self.some([*self.held, *self.pending]):
            self.until_answered("DELETE", f"exemplars/{id}", also=[404])
            self.erased.append(id)
            for rows in (self.held, self.pending, *self.snapshots.values()):
                rows.pop(id, None)

    def snapshot(self):
        id = self.until_answered("POST", "snapshots")["id"]
        self.snapshots[id] = dict(self.held)
        return id

    def any_snapshot(self):
        return self.random.choice(list(self.snapshots)) if self.snapshots else self.snapshot()

    def restore(self):
        id = self.any_snapshot()
        self.until_answered("POST", f"snapshots/{id}/restore")
        self.held = dict(self.snapshots[id])

    def pin(self):
        self.until_answered("PATCH", json={"serving": {"snapshot": self.any_snapshot()}})
        self.pinned = self.until_answered("POST", "predictions", PROBES)

    def unpin(self):
        self.until_answered("PATCH", json={"serving": self.random.choice(["live", "if-better"])})
        self.pinned = None

    def rebuild(self):
        self.until_answered("POST", "rebuild", also=[202, 409], timeout=0)

    def check(self):
        status = self.until_answered("GET", wait="learned")
        assert status["position"] == {"stored": self.stored, "learned": self.stored}
        assert (status["fault"], status["set_aside"]) == (None, [])
        rows = self.until_answered("GET", "exemplars", limit=1000)["exemplars"]
        assert {row["id"]: (row["x"], row["y"], "corrected" in row) for row in rows} == {
            id: (row.x, row.y, row.position is None) for id, row in self.held.items()
        }
        assert {row["count"] for row in rows} == {1}
        if corrections := [row for row in self.held.values() if row.position is None]:
            answers = self.until_answered("POST", "predictions", [{"x": c.x} for c in corrections])
            assert [each["y"] for each in answers["predictions"]] == [c.y for c in corrections]
        if self.pinned:
            assert self.until_answered("POST", "predictions", PROBES) == self.pinned
            self.counts["pinned answers compared"] += 1

    def run(self, stop):
        names, weights = list(OPERATIONS), list(OPERATIONS.values())
        drawn = (self.random.choices(names, weights)[0] for _ in iter(stop.is_set, True))
        try:
            for name in chain(names, drawn, ["check"]):
                if self.must_check:
                    self.must_check = False
                    self.check()
                if len(self.held) + len(self.pending) > 900 or len(self.snapshots) > 15:
                    self.recreate()
                getattr(self, name)()
                self.counts[name] += 1
        finally:
            stop.set()
            self.http.close()


def kill(server, victims):
    """Returns what died: a server that has just started may have no worker yet."""
    died = []
    with suppress(ProcessLookupError, FileNotFoundError):  # an idle worker stops by itself
        for pid in server.workers() if "workers" in victims else ():
            os.kill(pid, signal.SIGKILL)
            died = ["workers"]
    if "server" in victims or not died:
        server.restart()
        died.append("server")
    return " and ".join(died)


def run(server, kills, clients=3):
    """Returns counts of what was done, and the erased ids, if every model was as acknowledged."""
    team = [Client(server, seed) for seed in range(clients)]
    stop, rng, counts = threading.Event(), random.Random(0), Counter()
    turns, last_done = cycle([["workers"], ["server"], ["workers", "server"]]), [0] * clients

    def done(clients=team):
        return sum(client.counts[name] for client in clients for name in OPERATIONS)

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client.run, stop) for client in team]
        try:
            for number in range(kills):
                # Most kills wait for progress, so a slow machine does as much between them.
                # The others fall into the recovery from the last.
                goal = done() + (rng.randint(1, 20) if number % 4 < 3 else 0)
                while done() < goal and not stop.wait(0.01):
                    pass
                # A retraining starts again at each kill, so now and then all must get past theirs.
                for client, before in zip(team, last_done, strict=True) if number % 4 == 2 else ():
                    while done([client]) == before and not stop.wait(0.01):
                        pass
                last_done = [done([client]) for client in team]
                if stop.wait(rng.uniform(0, 0.2)):
                    break
                counts["kills while rehearsal was under way or due"] += any(
                    client.is_rehearsing for client in team
                )
                counts[f"kills of the {kill(server, next(turns))}"] += 1
                for client in team:
                    client.must_check = True
        finally:
            stop.set()
        for each in running:
            each.result()
    erased = [id for client in team for id in client.erased]
    return sum((client.counts for client in team), counts), erased
