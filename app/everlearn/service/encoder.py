"""Pretrained sentence encoders, limited to those that the operator allows."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from everlearn.learning.batch import Array

DEFAULT_ALLOWED = ("sentence-transformers/all-MiniLM-L6-v2",)

MAX_TOKENS = 256
MAX_CHARACTERS = 20 * MAX_TOKENS  # spares the tokenizer text that would be cut off anyway
TOKENS_AT_ONCE = 1024

CONFIG, TOKENIZER, POOLING = "config.json", "tokenizer.json", "1_Pooling/config.json"
GRAPH, WEIGHTS = "onnx/model.onnx", "model.safetensors"
LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")


class EncoderError(Exception):
    """An encoder cannot be used. The message says why, and what to do."""


class Encoder:
    """One revision of a sentence-transformers model, run by onnxruntime."""

    def __init__(self, folder: Path, revision: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        from everlearn.service.bert import bert_graph

        self.revision = revision
        config = json.loads((folder / CONFIG).read_bytes())
        self._first_token = json.loads((folder / POOLING).read_bytes())["pooling_mode_cls_token"]
        tokenizer = Tokenizer.from_file(folder / TOKENIZER)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(min(MAX_TOKENS, config["max_position_embeddings"]))
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # leaves the other cores to training and predicting
        network = _network_file(folder)
        self._session = onnxruntime.InferenceSession(
            network if network.suffix == ".onnx" else bert_graph(config, network),
            options,
            providers=["CPUExecutionProvider"],
        )
        self.width: int = self._run([self._tokenizer.encode("").ids]).shape[1]

    def encode(self, texts: Sequence[str]) -> Array:
        """Unit vectors, float32 (rows, width)."""
        tokens = [self._tokenizer.encode(text[:MAX_CHARACTERS]).ids for text in texts]
        # Texts of one length run together, so no time goes on padding.
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        vectors = np.empty((len(texts), self.width), np.float32)
        for length, rows in by_length.items():
            at_once = TOKENS_AT_ONCE // length
            for start in range(0, len(rows), at_once):
                part = rows[start : start + at_once]
                vectors[part] = self._run([tokens[row] for row in part])
        return vectors

    def _run(self, tokens: list[list[int]]) -> Array:
        ids = np.array(tokens, np.int64)
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        wanted = {entry.name: offered[entry.name] for entry in self._session.get_inputs()}
        states = self._session.run(None, wanted)[0]
        pooled = states[:, 0] if self._first_token else states.mean(axis=1)
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


class Encoders:
    """Opens encoders by name. Each is loaded once and shared by every model that uses it."""

    def __init__(self, allowed: Sequence[str]) -> None:
        self._locks = {name: threading.Lock() for name in allowed}
        self._opened: dict[tuple[str, str | None], Encoder] = {}

    def open(self, name: str, revision: str | None) -> Encoder:
        """The encoder at `revision`, or at its current one. May download, so it blocks."""
        if name not in self._locks:
            raise EncoderError(
                f"the encoder {name!r} is not allowed on this server: ask its operator to allow "
                f"it, or choose from {list(self._locks)}"
            )
        if (encoder := self._opened.get((name, revision))) is not None:
            return encoder  # without waiting for another revision's download
        with self._locks[name]:
            if (name, revision) not in self._opened:
                self._opened[name, revision] = self._load(name, revision)
            return self._opened[name, revision]

    def _load(self, name: str, revision: str | None) -> Encoder:
        if missing := [library for library in LIBRARIES if find_spec(library) is None]:
            raise EncoderError(
                f"pretrained encoders need {', '.join(missing)}: "
                'run `pip install ".[text]"` in the checkout on the server'
            )
        try:
            if Path(name).is_dir():
                folder, found = Path(name), _digest(Path(name))
            else:
                folder = _download(name, revision)
                found = folder.name
            if revision in (None, found):
                if (name, found) not in self._opened:
                    self._opened[name, found] = Encoder(folder, found)
                return self._opened[name, found]
        except Exception as error:  # the libraries share no narrower base class
            raise EncoderError(
                f"the encoder {name!r} could not be loaded ({error}): it must be a folder or a "
                f"hub model with {CONFIG}, {TOKENIZER}, {POOLING}, and {GRAPH} or {WEIGHTS}"
            ) from error
        raise EncoderError(
            f"the model was taught with revision {revision} of the encoder {name!r}, which is "
            f"now at {found}: put that revision back on the server, or teach a new model"
        )


def _network_file(folder: Path) -> Path:
    return folder / (GRAPH if (folder / GRAPH).exists() else WEIGHTS)


def _digest(folder: Path) -> str:
    """A folder's revision: a hash of the files that decide its vectors."""
    digest = hashlib.sha256()
    for path in (folder / CONFIG, folder / TOKENIZER, folder / POOLING, _network_file(folder)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _download(name: str, revision: str | None) -> Path:
    """The hub cache's folder for `revision` if it has one, or else for the current revision.

    No other is fetched: an imported model could name any commit, even a stranger's pull request.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    is_commit = re.fullmatch("[0-9a-f]{40}", revision or "")
    cached = try_to_load_from_cache(name, CONFIG, revision=revision) if is_commit else None
    folder = Path(cached if isinstance(cached, str) else hf_hub_download(name, CONFIG)).parent
    for file in (TOKENIZER, POOLING):
        hf_hub_download(name, file, revision=folder.name)
    if not _network_file(folder).exists():
        try:
            hf_hub_download(name, GRAPH, revision=folder.name)
        except EntryNotFoundError:
            hf_hub_download(name, WEIGHTS, revision=folder.name)
    return folder
