"""From texts to vectors: tokens, the network, pooling, and the layers after it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from everlearn.learning.batch import Array
from everlearn.service.encoder.folders import TOKENIZER, Folder
from everlearn.service.encoder.recipe import BASIC_TOKENS, Layer, Mode, Recipe
from everlearn.service.encoder.transformer import Transformer

CHARACTERS_A_TOKEN = 20  # a generous bound, for cutting long texts before tokenizing
TOKENS_AT_ONCE = 1024

# Each takes states (rows, tokens, width) and those tokens' places in the text, from 1.
POOLS: dict[Mode, Callable[[Array, Array], Array]] = {
    "cls": lambda states, places: states[:, 0],
    "lasttoken": lambda states, places: states[:, -1],
    "max": lambda states, places: states.max(axis=1),
    "mean": lambda states, places: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, places: states.sum(axis=1) / len(places) ** 0.5,
    "weightedmean": lambda states, places: np.average(states, axis=1, weights=places),
}


class Encoder:
    """One revision of a sentence-transformers model."""

    def __init__(self, folder: Folder, recipe: Recipe, revision: str) -> None:
        from tokenizers import Tokenizer, Truncation, normalizers

        self.revision, self._recipe = revision, recipe
        tokenizer = Tokenizer.from_file(folder.path(TOKENIZER))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(recipe.tokens)
        if recipe.lower_case:
            own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
        self._tokenizer = tokenizer.compile()
        self._transformer = Transformer(folder)
        self._layers = [_layer(folder, layer) for layer in recipe.layers]
        self._unpooled = 0 if recipe.pool_prompt else self._prompt_length()
        self.width: int = self._run([self._tokens("")]).shape[1]

    def encode(self, texts: Sequence[str]) -> Array:
        """Unit vectors, float32 (rows, width)."""
        tokens = [self._tokens(text) for text in texts]
        # Texts of one length run together, so no time goes on padding.
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        vectors = np.empty((len(texts), self.width), np.float32)
        for length, rows in by_length.items():
            at_once = max(1, TOKENS_AT_ONCE // length)
            for start in range(0, len(rows), at_once):
                part = rows[start : start + at_once]
                vectors[part] = self._run([tokens[row] for row in part])
        return vectors

    def _tokens(self, text: str) -> list[int]:
        characters = CHARACTERS_A_TOKEN * max(self._recipe.tokens, BASIC_TOKENS)
        return self._tokenizer.encode(self._recipe.prompt + text[:characters]).ids

    def _prompt_length(self) -> int:
        """The prompt's tokens, counting an opening special token but not a closing one."""
        tokens = self._tokens("")
        last = self._tokenizer.added_tokens.get(tokens[-1])
        return len(tokens) - (last is not None and last.special)

    def _run(self, tokens: list[list[int]]) -> Array:
        length = len(tokens[0])
        first = min(self._unpooled, length - 1)  # pool at least one token, even of an empty text
        states = self._transformer.states(tokens)[:, first:]
        places = np.arange(first + 1, length + 1, dtype=np.float32)
        vectors = np.hstack([POOLS[mode](states, places) for mode in self._recipe.pooling])
        for layer in self._layers:
            vectors = layer(vectors)
        return _normalize(vectors[:, : self._recipe.width])


def _normalize(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _layer(folder: Folder, layer: Layer) -> Callable[[Array], Array]:
    from safetensors.numpy import load_file

    if layer == "normalize":
        return _normalize
    weights = load_file(folder.path(layer.weights))
    matrix, bias = weights["linear.weight"].T, weights["linear.bias"] if layer.bias else 0
    if layer.tanh:
        return lambda vectors: np.tanh(vectors @ matrix + bias)
    return lambda vectors: vectors @ matrix + bias
