"""python -m benchmarks.refit DATA compares Everlearn with batch models that are fitted afresh.

At a few stops in a stream, each learner answers the next rows. Everlearn has been taught the rows
so far in order, and has settled. The batch models are fitted to all of them.
"""

import argparse
import gzip
import json
from functools import cache, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.learners import Everlearn, Records
from benchmarks.accuracy.scores import Scores, write_table
from benchmarks.accuracy.trials import CAPACITY, teach
from benchmarks.batch_models import FOR_TABLES, FOR_TEXT

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLES = [
    *("adult", "bank", "churn", "claims", "credit", "jobs"),
    *("deliveries", "hotel_rates", "houses", "lectures", "pm25", "traffic"),
]
TEXTS = ["bird_strikes", "corefx", "hwu64"]
ASKED = 2000


class Stream:
    def __init__(self, folder: Path, name: str):
        with gzip.open(folder / f"{name}.jsonl.gz") as file:
            rows = [row for row in map(json.loads, file) if row["split"] != "test"]
        last = min(30_000, len(rows) - min(ASKED, len(rows) // 3))
        self.stops = [stop for stop in (300, 1500, 7000) if stop <= last / 2] + [last]
        self.records, y = [row["x"] for row in rows], np.array([row["y"] for row in rows])
        self.is_text, self.classes, self.y = name in TEXTS, None, y
        if y.dtype.kind != "f":
            labels, self.y = np.unique(y, return_inverse=True)
            self.classes = len(labels)

    def loss(self, said, stop):
        """Root mean square error of amounts, error rate of text, or else log loss."""
        true = self.y[stop : stop + ASKED]
        if not self.classes:
            return float(np.sqrt(np.mean((said.ravel() - true) ** 2)))
        if self.is_text:
            return float(np.mean(said.argmax(axis=1) != true))
        chances = (said * (true[:, None] == np.arange(said.shape[1]))).sum(axis=1)
        return float(-np.log(chances.clip(1e-4)).mean())


stream_of = cache(Stream)


def taught_losses(stream, stops, make, seed):
    x, learner, start = Records.of(stream.records), make(stream.classes, CAPACITY, seed), 0
    for stop in stops:
        teach(learner, x[start:stop], stream.y[start:stop], 250).settle()
        yield stream.loss(learner.forecast(x[stop : stop + ASKED]).values, start := stop)


def loss_at(name, stop, make, folder, seed):
    return next(taught_losses(stream_of(folder, name), [stop], make, seed))


def refitted_loss(stream, fit, stop, seed):
    said = fit(stream.records[: stop + ASKED], stream.y[:stop], stream.classes, seed)
    return stream.loss(said, stop)


def ratios(stream, name, peers, scores, seeds):
    """For Everlearn and then each peer: its loss over the best peer's, at each stop."""
    ours = cache(lambda seed: list(taught_losses(stream, stream.stops, Everlearn, seed)))
    for place, stop in enumerate(stream.stops):
        losses = [
            scores.of(f"{name} {stop} | {peer}", partial(refitted_loss, stream, fit, stop), [0])[0]
            for peer, fit in peers.items()
        ]
        own = scores.of(f"{name} {stop} | Everlearn", lambda s, at=place: ours(s)[at], seeds)
        yield np.array([np.mean(own), *losses]) / min(losses)


def geometric_mean(rows):
    return np.exp(np.log(list(rows)).mean(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--scores", type=Path, required=True, help="a file to keep scores in")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    threadpool_limits(1)
    scores, seeds = Scores(options.scores), range(options.seeds)
    for table, names, peers in (
        ("refit-tables", TABLES, FOR_TABLES),
        ("refit-text", TEXTS, FOR_TEXT),
    ):
        means = {
            name: geometric_mean(ratios(Stream(options.data, name), name, peers, scores, seeds))
            for name in names
        }
        means["geometric mean"] = geometric_mean(means.values())
        body = [[name, *(f"{ratio:.2f}" for ratio in row)] for name, row in means.items()]
        write_table(PAGE, table, [["", "Everlearn", *peers], *body])


if __name__ == "__main__":
    main()
