"""Everlearn through HTTP, beside what runs in one process and stores nothing."""

import io
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.server import JSON, NPZ, Server, body_of
from benchmarks.speed.measure import CLASSES, Row, bodies, rate, seconds, stream
from everlearn.learning.batch import Batch, Features
from everlearn.learning.config import Settings, Tuning
from everlearn.learning.learner import Learner
from everlearn.learning.network import layers as mlp

Predict = Callable[[np.ndarray], np.ndarray]


def sklearn_with_replay(x: np.ndarray, y: np.ndarray) -> tuple[float, Predict]:
    """Each step has 32 new rows and 32 drawn from those before."""
    from sklearn.neural_network import MLPClassifier

    network, rng = MLPClassifier((256, 256), random_state=0), np.random.default_rng(0)
    started = time.perf_counter()
    for start in range(0, len(y) - 31, 32):
        rows = np.concatenate([np.arange(start, start + 32), rng.integers(start + 32, size=32)])
        network.partial_fit(x[rows], y[rows], classes=np.arange(CLASSES))
    return time.perf_counter() - started, network.predict


def river_forest(x: np.ndarray, y: np.ndarray) -> tuple[float, Predict]:
    from river.forest import ARFClassifier

    def predict(rows: np.ndarray) -> np.ndarray:
        return np.array([forest.predict_one(dict(enumerate(row))) for row in rows.tolist()])

    forest, elapsed = ARFClassifier(seed=0), 0.0
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        elapsed += seconds(forest.learn_one, dict(enumerate(row)), label)
    return elapsed, predict


def vowpal_wabbit(x: np.ndarray, y: np.ndarray) -> tuple[float, Predict]:
    from vowpalwabbit import Workspace

    def line(row: list[float]) -> str:
        return "| " + " ".join(f"{i}:{value:.4g}" for i, value in enumerate(row))

    workspace, elapsed = Workspace(oaa=CLASSES, quiet=True), 0.0
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        elapsed += seconds(workspace.learn, f"{label + 1} {line(row)}")
    return elapsed, lambda rows: np.array([workspace.predict(line(r)) - 1 for r in rows.tolist()])


PEERS = {
    "scikit-learn's MLP with replay": sklearn_with_replay,
    "River's forest": river_forest,
    "Vowpal Wabbit, linear": vowpal_wabbit,
}


def against_peers() -> Iterator[Row]:
    """Nobody is timed on putting rows into its own form: bodies, dictionaries or text lines."""
    for kind, rows in (("narrow", 60_000), ("wide", 20_000)):
        (x, y), (x_test, y_test) = stream(kind, rows), stream(kind, 2000, seed=1)
        with Server() as server:
            http, model = server.connect(), server.model()
            ours = seconds(http.teach, model, bodies(x, y, 1000))
            answer = http.call("POST", f"{model}/predictions", body_of(x_test), NPZ)
        results = {"Everlearn": (ours, np.load(io.BytesIO(answer))["y"])}
        for name, peer in PEERS.items():
            elapsed, predict = peer(x, y)
            results[name] = elapsed, predict(x_test)
        for name, (elapsed, said) in results.items():
            yield {
                "input": kind,
                "learner": name,
                "rows a second": rate(rows, elapsed),
                "accuracy, %": f"{100 * np.mean(said == y_test):.1f}",
                "Everlearn's speed over it": f"{elapsed / ours:.1f}",
            }


def against_forward_pass() -> Iterator[Row]:
    """The bare pass is matrix products and ReLUs of the model's own layer sizes."""
    (x, y), rng = stream("wide", 10_000), np.random.default_rng(0)
    with Server() as server:
        http, model = server.connect(), server.model(rehearsal={"idle": False})
        http.teach(model, bodies(x[:2000], y[:2000], 1000))
        shapes = list(pairwise([x.shape[1], *Tuning.hidden, CLASSES]))
        layers = [rng.standard_normal((Tuning.members, *shape), np.float32) for shape in shapes]

        def bare(rows: np.ndarray) -> np.ndarray:
            for layer in layers[:-1]:
                rows = np.maximum(rows @ layer, 0)
            return rows @ layers[-1]

        for rows in (1000, 10_000):
            body, floor = body_of(x[:rows]), _median(bare, x[:rows])
            row = {"wide rows a request": f"{rows:,}", "bare pass, ms": f"{1000 * floor:.1f}"}
            for name, accept in (("npz", NPZ), ("JSON", JSON)):
                elapsed = _median(http.call, "POST", f"{model}/predictions", body, accept)
                row[f"{name} answer, over the bare pass"] = f"{elapsed / floor:.1f}"
            yield row


def against_matrix_peak() -> Iterator[Row]:
    """Only the forward, backward and gradient products of training steps count as work."""
    square = np.ones((1024, 1024), np.float32)
    peak = 2 * 1024**3 / _median(np.matmul, square, square)
    for kind in ("narrow", "wide"):
        (x, y), learner = stream(kind, 20_000), Learner(Settings("classification"))
        operations, backward = 0, mlp.backward

        def counting(
            layers: mlp.Layers,
            activation: str,
            given: list[np.ndarray],
            *rest: Any,
            backward=backward,
        ) -> Any:
            nonlocal operations
            sizes = [layer.size for layer in layers]
            operations += 2 * len(given[0]) * (3 * sum(sizes) - sizes[0])
            return backward(layers, activation, given, *rest)

        features = Features(x, x.shape[1:])
        batches = [
            Batch(features[rows], y[rows].astype(np.int32), rows + 1)
            for rows in np.split(np.arange(len(y)), 20)
        ]
        with patch.object(mlp, "backward", counting):
            elapsed = sum(seconds(learner.learn, batch) for batch in batches)
        yield {
            "input": kind,
            "rows a second, in process": rate(len(y), elapsed),
            "GFLOP/s": f"{operations / elapsed / 1e9:.0f}",
            "peak, GFLOP/s": f"{peak / 1e9:.0f}",
            "share": f"{operations / elapsed / peak:.0%}",
        }


def _median(work: Callable[..., object], *args: Any) -> float:
    return float(np.median([seconds(work, *args) for _ in range(15)]))
