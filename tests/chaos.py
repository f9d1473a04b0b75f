"""A mixed workload under SIGKILL, checked against a plain model of what was acknowledged."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from operator import eq

import httpx

from servers import Model, ok

SPEC = {"task": "classification", "network": {"hidden": [16]}}


class Worker:
    """Owns one model, repeats each request until it is answered, and knows what should be held."""

    def __init__(self, server, seed):
        self.http = httpx.Client(base_url=server.url, timeout=120, trust_env=False)
        self.model, self.random = Model(self.http, f"chaos-{seed}"), random.Random(seed)
        self.serial, self.erased, self.done = count(), [], 0
        self.recreate()

    def until_answered(self, method, route="", json=None, also=(), **options):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            try:
                reply = self.model.request(method, route, json, **options)
            except httpx.TransportError:
                time.sleep(0.05)
            else:
                return None if reply.status_code in also else ok(reply)
        raise TimeoutError(f"{method} {route}")

    def rows(self):
        ids = [f"{self.model.name}-{next(self.serial)}" for _ in range(self.random.randint(1, 30))]
        return [{"id": id, "x": {"note": f"<{id}>", "n": self.random.random()}} for id in ids]

    def recreate(self):
        self.until_answered("DELETE", also=[404])
        self.until_answered("PUT", json=SPEC)
        self.stored, self.held, self.pending, self.snapshots = 0, {}, [], {}
        self.teach()

    def teach(self):
        rows = [row | {"y": self.random.choice("abc")} for row in self.rows()]
        wait = self.random.choice(["stored", "stored", "learned"])
        self.until_answered(
            "POST", "exemplars", rows, headers={"Idempotency-Key": rows[0]["id"]}, wait=wait
        )
        self.stored += len(rows)
        self.held |= {row["id"]: row["y"] for row in rows}

    def ask(self):
        self.until_answered("GET", wait="learned")
        rows = self.rows()
        if self.until_answered("POST", "predictions", rows, also=[409]):
            self.pending += [row["id"] for row in rows]

    def label(self):
        labels, self.pending = {id: self.random.choice("abc") for id in self.pending}, []
        if labels:
            body = [{"id": id, "y": y} for id, y in labels.items()]
            assert self.until_answered("POST", "labels", body)["missing"] == []
            self.stored += len(labels)
            self.held |= labels

    def correct(self):
        if self.held:
            id = self.random.choice(list(self.held))
            self.until_answered("PATCH", f"exemplars/{id}", {"y": "d"})
            self.held[id] = "d"

    def erase(self):
        if candidates := [*self.held, *self.pending]:
            id = self.random.choice(candidates)
            self.until_answered("DELETE", f"exemplars/{id}", also=[404])
            self.erased.append(id)
            self.pending = [other for other in self.pending if other != id]
            for held in (self.held, *self.snapshots.values()):
                held.pop(id, None)

    def snapshot(self):
        self.snapshots[self.until_answered("POST", "snapshots")["id"]] = dict(self.held)

    def restore(self):
        if self.snapshots:
            id = self.random.choice(list(self.snapshots))
            self.until_answered("POST", f"snapshots/{id}/restore")
            self.held = dict(self.snapshots[id])

    def rebuild(self):
        self.until_answered("POST", "rebuild", also=[202, 409], timeout=0)

    def check(self):
        status = self.until_answered("GET", wait="learned")
        assert status["position"] == {"stored": self.stored, "learned": self.stored}
        assert (status["fault"], status["set_aside"]) == (None, [])
        rows = self.until_answered("GET", "exemplars", limit=1000)["exemplars"]
        assert {row["id"]: row["y"] for row in rows} == self.held
        assert {row["count"] for row in rows} <= {1}

    def run(self, stop):
        weights = {self.teach: 30, self.ask: 8, self.label: 8, self.correct: 4, self.erase: 6}
        weights |= {
            self.snapshot: 4,
            self.restore: 4,
            self.rebuild: 1,
            self.recreate: 1,
            self.check: 8,
        }
        try:
            while not stop.is_set():
                if len(self.held) + len(self.pending) > 900 or len(self.snapshots) > 15:
                    self.check()
                    self.recreate()
                self.random.choices(list(weights), list(weights.values()))[0]()
                self.done += 1
            self.check()
        finally:
            stop.set()
            self.http.close()


def run(server, kills, workers=3):
    """Returns the workers, once each has found its model exactly as acknowledged."""
    team, stop, rng = (
        [Worker(server, seed) for seed in range(workers)],
        threading.Event(),
        random.Random(0),
    )
    with ThreadPoolExecutor(workers) as pool:
        running = [pool.submit(worker.run, stop) for worker in team]
        try:
            for number in range(kills):
                if number % 5 == 4:  # or a rebuild, which starts again at each crash, never ends
                    before = [worker.done for worker in team]
                    while not stop.wait(0.05) and any(map(eq, before, (w.done for w in team))):
                        pass
                if stop.wait(rng.uniform(0, 1.2)):
                    break
                server.restart()
        finally:
            stop.set()
        for each in running:
            each.result()
    return team
