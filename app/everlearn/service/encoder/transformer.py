"""An encoder's transformer, run by onnxruntime."""

import json
from collections.abc import Iterator
from pathlib import Path
from posixpath import dirname, join, normpath
from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.service.encoder.folders import CONFIG, GRAPH, WEIGHTS, Folder

INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class Transformer:
    def __init__(self, folder: Folder) -> None:
        import onnxruntime

        from everlearn.service.encoder.bert import bert_graph

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # leaves the other cores to training and predicting
        if _network_file(folder) == GRAPH:
            graph: Path | bytes = folder.path(GRAPH)
            # Given as copies: onnxruntime would map the files, and follow later changes to them.
            external = _external_weights(folder)
            contents = [folder.path(file).read_bytes() for file in external.values()]
            options.add_external_initializers_from_files_in_memory(
                list(external), contents, list(map(len, contents))
            )
        else:
            graph = bert_graph(json.loads(folder.path(CONFIG).read_bytes()), folder.path(WEIGHTS))
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        if unknown := sorted(set(self._inputs) - set(INPUTS)):
            raise ValueError(f"{GRAPH} takes {unknown}, but only {list(INPUTS)} are supported")

    def states(self, tokens: list[list[int]]) -> Array:
        """The hidden states (rows, tokens, width) of rows of token ids, all of one length."""
        ids = np.array(tokens, np.int64)
        offered = dict(zip(INPUTS, (ids, np.ones_like(ids), np.zeros_like(ids)), strict=True))
        states = self._session.run(None, {name: offered[name] for name in self._inputs})[0]
        if states.shape[:-1] != ids.shape:
            raise ValueError(f"the first output of {GRAPH} must be a vector for each token")
        return states


def network_files(folder: Folder) -> list[str]:
    """The graph or the weights, then any files that the graph keeps its weights in."""
    file = _network_file(folder)
    return [file, *(_external_weights(folder).values() if file == GRAPH else ())]


def _network_file(folder: Folder) -> str:
    """The graph if there is one, unless only the weights are downloaded already."""
    on_disk = (file for file in (GRAPH, WEIGHTS) if (folder.root / file).exists())
    return next(on_disk, None) or (GRAPH if folder.has(GRAPH) else WEIGHTS)


def _external_weights(folder: Folder) -> dict[str, str]:
    """Maps each external weights file that the graph names to its path in the folder."""
    import onnx

    model = onnx.load(folder.path(GRAPH), load_external_data=False)
    return {name: normpath(join(dirname(GRAPH), name)) for name in sorted(set(_locations(model)))}


def _locations(message: Any) -> Iterator[str]:
    """Searches the whole protobuf message, as tensors also sit in attributes and subgraphs."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            yield from (entry.value for entry in value if entry.key == "location")
        elif field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from _locations(part)
