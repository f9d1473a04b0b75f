"""Pretrained sentence encoders, limited to those that the operator allows."""

import os
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from everlearn.service.encoder.folders import CONFIG, POOLING, TOKENIZER, Folder, HubCommit
from everlearn.service.encoder.recipe import Recipe, basic_recipe, full_recipe
from everlearn.service.encoder.transformer import network_files
from everlearn.service.encoder.vectors import Encoder

__all__ = ["DEFAULT_ALLOWED", "Encoder", "EncoderError", "Encoders"]

# onnxruntime and the hub's client report usage unless these are set before they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

DEFAULT_ALLOWED = ("sentence-transformers/all-MiniLM-L6-v2",)
LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
# The suffix of a revision that uses `full_recipe`. Models store it, so it must never change.
FULL = "+full"


class EncoderError(Exception):
    """An encoder cannot be used. The message says why, and what to do."""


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
            commit = (revision or "").removesuffix(FULL)
            folder = Folder(Path(name)) if Path(name).is_dir() else HubCommit(name, commit)
            found, recipe = _identify(folder, revision)
            if revision in (None, found):
                if (name, found) not in self._opened:
                    self._opened[name, found] = Encoder(folder, recipe, found)
                return self._opened[name, found]
        except Exception as error:  # the libraries share no narrower base class
            raise EncoderError(f"the encoder {name!r} could not be loaded: {error}") from error
        raise EncoderError(
            f"the model was taught with revision {revision} of the encoder {name!r}, which is "
            f"now at {found}: put that revision back on the server, or teach a new model"
        )


def _identify(folder: Folder, wanted: str | None) -> tuple[str, Recipe]:
    """The folder's revision and recipe. The same revision must always give the same vectors."""
    basic = basic_recipe(folder)
    network, *external = network_files(folder)
    files = [CONFIG, TOKENIZER, POOLING, network]
    # Release 0.1.0 read only these four files, and its models must keep their vectors.
    if wanted and wanted == folder.revision(files):
        return wanted, basic
    recipe = full_recipe(folder)
    if recipe == basic:
        return folder.revision(files + external), basic
    return folder.revision([*files, *external, *recipe.files]) + FULL, recipe
