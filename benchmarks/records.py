"""python -m benchmarks.records DATA --keep FOLDER writes the tables of docs/records.md."""

import argparse
import gzip
import json
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits
from vowpalwabbit import Workspace

from benchmarks.accuracy.comparison import cell
from benchmarks.accuracy.learners import Everlearn, Records
from benchmarks.accuracy.scores import Scores, write_table
from benchmarks.accuracy.trials import CAPACITY, accuracy, teach
from everlearn.learning.features import Fields, text_of
from everlearn.learning.memory.neighbours import explain
from everlearn.service.encoder import DEFAULT_ALLOWED, Encoders

PAGE = Path(__file__).parents[1] / "docs/records.md"
THRESHOLDS = (0.5, 0.8, 0.95)


class Data:
    """One set's records and class numbers, and which of its rows are for teaching and testing."""

    def __init__(self, folder: Path, keep: Path, name: str):
        with gzip.open(folder / f"{name}.jsonl.gz") as file:
            rows = [json.loads(line) for line in file]
        self.records, labels, splits = (np.array([r[k] for r in rows]) for k in ("x", "y", "split"))
        self.y = np.unique(labels, return_inverse=True)[1]
        self.train, self.test = np.flatnonzero(splits != "test"), np.flatnonzero(splits == "test")
        self.fields, self.vectors = Fields().extended(self.records), keep / f"{name}.npy"
        self.is_text = self.fields.names == ("text",)

    def texts(self):
        return np.array([text_of(self.fields, record) for record in self.records])

    def features(self, encoded):
        if encoded and not self.vectors.exists():
            encoder = Encoders(DEFAULT_ALLOWED).open(DEFAULT_ALLOWED[0], None)
            np.save(self.vectors, encoder.encode(self.texts().tolist()))
        return Records.of(self.records, np.load(self.vectors) if encoded else None)

    def in_turn(self, seed, at_once):
        rows = np.random.default_rng(seed).permutation(self.train)
        return rows[np.argsort(self.y[rows] // at_once, kind="stable")]

    def few(self, seed, each):
        rng, y = np.random.default_rng(seed), self.y[self.train]
        rows = [rng.choice(self.train[y == label], each, replace=False) for label in np.unique(y)]
        return rng.permutation(np.concatenate(rows))


def taught(data, x, rows, capacity, seed):
    return teach(Everlearn(data.y.max() + 1, capacity, seed), x[rows], data.y[rows])


def everlearn(data, rows, capacity, seed, encoded=False, settle=True):
    x = data.features(encoded)
    learner = taught(data, x, rows, capacity, seed)
    if settle:
        learner.settle()
    return accuracy(learner, x[data.test], data.y[data.test])


def wabbit(data, rows, capacity, seed):
    """One pass of a linear model over words and their pairs, or over the fields."""

    def line(record):
        if data.is_text:
            return "| " + " ".join(TfidfVectorizer().build_analyzer()(record["text"]))
        given = ((name, value) for name, value in record.items() if value is not None)
        return "| " + " ".join(f"{n}={v}" if isinstance(v, str) else f"{n}:{v}" for n, v in given)

    pairs = {"ngram": "2"} if data.is_text else {}
    workspace = Workspace(oaa=int(data.y.max()) + 1, bit_precision=24, quiet=True, **pairs)
    for row in rows:
        workspace.learn(f"{data.y[row] + 1} {line(data.records[row])}")
    said = [workspace.predict(line(record)) - 1 for record in data.records[data.test]]
    return 100 * float(np.mean(said == data.y[data.test]))


def offline(data, rows, capacity, seed):
    """Every row at once: a linear SVM on TF-IDF for text, boosted trees for fields."""
    if data.is_text:
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        x, steps = data.texts(), [make_union(words, runs), LinearSVC(random_state=seed)]
    else:
        trees = HistGradientBoostingClassifier(random_state=seed)
        x, steps = data.records, [DictVectorizer(sparse=False), trees]
    model = make_pipeline(*steps).fit(x[rows], data.y[rows])
    return 100 * model.score(x[data.test], data.y[data.test])


LEARNERS = {
    "learned": partial(everlearn, settle=False),
    "settled": everlearn,
    "MiniLM, learned": partial(everlearn, encoded=True, settle=False),
    "MiniLM, settled": partial(everlearn, encoded=True),
    "Vowpal Wabbit": wabbit,
    "offline": offline,
}
STREAMS = {
    "Banking77, 7 classes at a time": ("banking77", partial(Data.in_turn, at_once=7), 5000),
    "CLINC150, 10 classes at a time": ("clinc150", partial(Data.in_turn, at_once=10), 5000),
    "Banking77, 5 rows a class": ("banking77", partial(Data.few, each=5), CAPACITY),
    "Adult, in file order": ("adult", lambda data, seed: data.train, CAPACITY),
}


def accuracies(load, scores, seeds):
    def measure(learner, name, stream, capacity, seed):
        return learner(load(name), stream(load(name), seed), capacity, seed)

    for title, trial in STREAMS.items():
        cells = [
            cell(scores.of(f"{title} | {heading}", partial(measure, learner, *trial), seeds))
            if load(trial[0]).is_text or "MiniLM" not in heading
            else ""
            for heading, learner in LEARNERS.items()
        ]
        yield [title, *cells]


def out_of_scope(known, strange, encoded):
    """How well novelty tells CLINC150's out-of-scope questions from its test questions."""
    x = known.features(encoded)
    model = taught(known, x, known.train, CAPACITY, seed=0)
    model.settle()
    asked = x[known.test], strange.features(encoded)[strange.test]
    table, predictor = model.learner.table, model.learner.predictor()
    low, high = (explain(table, predictor, rows.features, 1)[0] for rows in asked)
    area = roc_auc_score([0] * len(low) + [1] * len(high), np.concatenate([low, high]))
    flagged = (f"{np.mean(high > t):.0%} / {np.mean(low > t):.0%}" for t in THRESHOLDS)
    return ["MiniLM" if encoded else "n-grams", f"{area:.3f}", *flagged]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for work so far")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    load, scores = cache(partial(Data, options.data, options.keep)), options.keep / "scores.json"

    rows = accuracies(load, Scores(scores), range(options.seeds))
    write_table(PAGE, "accuracy", [["stream", *LEARNERS], *rows])
    rows = (out_of_scope(load("clinc150"), load("clinc150_oos"), e) for e in (False, True))
    write_table(PAGE, "novelty", [["input", "area", *(f"over {t}" for t in THRESHOLDS)], *rows])


if __name__ == "__main__":
    main()
