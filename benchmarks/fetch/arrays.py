"""The sets whose inputs are lists of numbers. Each function gives the arrays of one `.npz`."""

import gzip
import shutil
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import rdata
from sklearn.datasets import load_svmlight_file

from benchmarks.fetch.sources import debian, github, web

HAS_APT = bool(shutil.which("apt-get"))


def labelled(x, labels, dtype=np.float32):
    """Classes are numbered from 0, in their labels' order."""
    return {"x": np.asarray(x, dtype), "y": np.unique(labels, return_inverse=True)[1].astype("u1")}


def label_last(rows, dtype=np.float32):
    return labelled(rows[:, :-1], rows[:, -1], dtype)


def images(get):
    """The four IDX files of MNIST and its kin."""

    def read(name, header):
        return np.frombuffer(gzip.decompress(get(f"{name}-ubyte.gz").read()), "u1", offset=header)

    arrays = {}
    for part, suffix in ("train", ""), ("t10k", "_test"):
        arrays[f"x{suffix}"] = read(f"{part}-images-idx3", 16).reshape(-1, 28 * 28)
        arrays[f"y{suffix}"] = read(f"{part}-labels-idx1", 8)
    return arrays


def mnist_file(name):
    return web(f"https://storage.googleapis.com/cvdf-datasets/mnist/{name}")


def fashion_file(name):
    if HAS_APT:
        return debian("dataset-fashion-mnist", f"usr/share/datasets/fashion-mnist/{name}")
    return github("zalandoresearch/fashion-mnist", "HEAD", f"data/fashion/{name}")


def mlbench(name, target, train, dtype):
    if HAS_APT:
        file = debian("r-cran-mlbench", f"usr/lib/R/site-library/mlbench/data/{name}.rda")
    else:
        file = github(
            "cran/mlbench", "39868838a9c87b568286fa1bbf557aaafc0d77fa", f"data/{name}.rda"
        )
    frame = rdata.read_rda(file, default_encoding="ascii")[name]
    x, y = labelled(frame.drop(columns=target), frame[target].cat.codes, dtype).values()
    return {"x": x[:train], "y": y[:train], "x_test": x[train:], "y_test": y[train:]}


def drift_set(commit, inputs, labels, skip=0):
    get = partial(github, "vlosing/driftDatasets", commit)
    return labelled(np.loadtxt(get(inputs))[:, skip:], np.loadtxt(get(labels)))


def zipped_stream(commit, path):
    """One table, ARFF or CSV, of which only the lines that start with a number are rows."""
    with zipfile.ZipFile(github("ZSKPP/feature-drift", commit, f"DATA real/{path}")) as archive:
        text = archive.read(max(archive.infolist(), key=lambda file: file.file_size)).decode()
    rows = [line for line in text.splitlines() if line.lstrip("-.")[:1].isdigit()]
    return label_last(np.loadtxt(rows, delimiter=","))


def weather():
    file = github("scikit-multiflow/streaming-datasets", "HEAD", "weather.csv")
    return label_last(np.loadtxt(file, delimiter=",", skiprows=1))


def covtype():
    commit = "66f1dfacf2bbfa0e865c7e33c9a37a5b95f9b735"
    file = github("h2oai/h2o-3", commit, "smalldata/covtype/covtype.20k.data")
    return label_last(np.loadtxt(file, delimiter=","), np.int16)


def gas():
    get = partial(github, "miltongneto/Gas-Sensor-Array-Drift", "HEAD")
    files = (get(f"Dataset/batch{number}.dat") for number in (1, 2, 3, 4, 5, 6, 8, 9))
    x, y = zip(*map(load_svmlight_file, files), strict=True)
    return labelled(np.vstack([batch.toarray() for batch in x]), np.concatenate(y))


def bikes():
    commit = "25ee124eb780ad41893f89c98374cf87fea95315"
    frame = pd.read_csv(github("Cionsa/Datasets", commit, "hour.csv"))
    x = frame.loc[:, "season":"windspeed"]
    return {"x": x.to_numpy(np.float32), "y": frame["cnt"].to_numpy(np.int16)}


SETS = {
    "mnist": partial(images, mnist_file),
    "fashion_mnist": partial(images, fashion_file),
    "letter": partial(mlbench, "LetterRecognition", "lettr", 16_000, np.uint8),
    "shuttle": partial(mlbench, "Shuttle", "Class", 43_500, np.int16),
    "elec2": partial(
        drift_set,
        "89f1665ed89af78caecabec62c680a57a4f16646",
        "realWorld/Elec2/elec2_data.dat",
        "realWorld/Elec2/elec2_label.dat",
        skip=1,  # the date
    ),
    "outdoor": partial(
        drift_set,
        "89f1665ed89af78caecabec62c680a57a4f16646",
        "realWorld/outdoor/outdoorStream.data",
        "realWorld/outdoor/outdoorStream.labels",
    ),
    "keystroke": partial(
        drift_set,
        "7c25ef901425fc2ef61a7449b0c540f21e0a24a4",
        "artificial/souza/keystroke.data",
        "artificial/souza/keystroke.labels",
    ),
    "rialto": partial(zipped_stream, "620a9affaf399da072a5c031623811ab917741da", "Rialto.zip"),
    "insects_gradual": partial(
        zipped_stream,
        "4fa982c950f38eb1cf8cdd7fc3323a1d8d60dc1a",
        "Insects/gradual_balanced_24150.zip",
    ),
    "weather": weather,
    "covtype20k": covtype,
    "gas_drift_partial": gas,
    "bike_hourly": bikes,
}
