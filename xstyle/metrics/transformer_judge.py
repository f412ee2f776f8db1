"""A second opinion on style: the persona paper's Transformer classifier, once trained.

It is applied with NumPy, because importing torch would double the time of `xstyle score`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Tokens
from xstyle.metrics.classifiers import load_judge

States = NDArray[np.float32]
PAD, UNKNOWN, CLS, FIRST_WORD = range(4)
WIDTH, LAYERS, HEADS = 48, 2, 4  # the paper's is 256 wide (Sec. 5.1), and of unstated depth
LONGEST = 128
_BATCH = 32


class TransformerJudge:
    def __init__(self, folder: Path) -> None:
        header, self._weights = load_judge(folder)
        self.recipe: str = header["recipe"]
        self._places = number_words(header["words"])

    def logits(self, texts: Sequence[Tokens]) -> NDArray[np.float64]:
        """(texts, styles)."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        found = [
            self._classify(padded_ids([texts[at] for at in batch], self._places))
            for batch in np.split(order, range(_BATCH, len(order), _BATCH))
        ]
        return np.concatenate(found, dtype=np.float64)[np.argsort(order)]

    def _classify(self, ids: NDArray[np.int64]) -> States:
        states = self._weights["words.weight"][ids] + self._weights["positions"][: ids.shape[1]]
        for layer in (f"layers.{number}." for number in range(LAYERS)):
            states += self._attend(self._norm(states, f"{layer}norm1."), ids == PAD, layer)
            hidden = self._linear(self._norm(states, f"{layer}norm2."), f"{layer}linear1.")
            states += self._linear(np.maximum(hidden, 0), f"{layer}linear2.")
        return self._linear(self._norm(states[:, 0], "head.0."), "head.1.")

    def _attend(self, states: States, is_padding: NDArray[np.bool_], layer: str) -> States:
        projected = self._linear(states, f"{layer}self_attn.in_proj_")  # (B, T, 3 D)
        heads = projected.reshape(*states.shape[:2], 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        queries, keys, values = np.ascontiguousarray(heads)  # each (B, H, T, D / H)
        scores = queries @ keys.swapaxes(-1, -2) / (WIDTH / HEADS) ** 0.5  # (B, H, T, T)
        scores = np.where(is_padding[:, None, None], -np.inf, scores)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = weights @ values / weights.sum(axis=-1, keepdims=True)
        joined = mixed.swapaxes(1, 2).reshape(states.shape)
        return self._linear(joined, f"{layer}self_attn.out_proj.")

    def _linear(self, states: States, name: str) -> States:
        return states @ self._weights[f"{name}weight"].T + self._weights[f"{name}bias"]

    def _norm(self, states: States, name: str) -> States:
        centred = states - states.mean(axis=-1, keepdims=True)
        scaled = centred / np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + 1e-5)
        return scaled * self._weights[f"{name}weight"] + self._weights[f"{name}bias"]


def number_words(words: Sequence[str]) -> dict[str, int]:
    return {word: place for place, word in enumerate(words, FIRST_WORD)}


def padded_ids(texts: Sequence[Tokens], places: Mapping[str, int]) -> NDArray[np.int64]:
    rows = [[CLS, *(places.get(word, UNKNOWN) for word in text)][:LONGEST] for text in texts]
    width = max(map(len, rows))
    return np.array([row + [PAD] * (width - len(row)) for row in rows], dtype=np.int64)
