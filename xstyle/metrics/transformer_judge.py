"""A second opinion on style: the persona paper's Transformer classifier (Secs. 3.2 and 5.1)."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xstyle.corpus.examples import Example
from xstyle.metrics.storage import load_judge, save_judge

Tokens = Sequence[str]
_PAD, _UNKNOWN, _CLS, _FIRST_WORD = range(4)
_WIDTH, _LAYERS, _HEADS = 48, 2, 4  # the paper's is 256 wide and 3 deep
_LONGEST = 128
_VOCABULARY = 10_000
_BATCH = 32
_RATE = 3e-3


class Classifier(nn.Module):
    """A Transformer encoder that classifies from a leading <cls> token."""

    def __init__(self, words: int, styles: int) -> None:
        super().__init__()
        self.words = nn.Embedding(_FIRST_WORD + words, _WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(_LONGEST, _WIDTH))
        nn.init.normal_(self.words.weight, std=0.02)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                _WIDTH, _HEADS, 2 * _WIDTH, dropout=0.0, batch_first=True, norm_first=True
            )
            for _ in range(_LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, styles))

    def forward(self, ids: Tensor) -> Tensor:
        states = self.words(ids) + self.positions[: ids.shape[1]]  # (B, T, D)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=ids == _PAD)
        return self.head(states[:, 0])  # (B, styles)


class TransformerJudge:
    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self.recipe: str = header["recipe"]
        self._places = _number(header["words"])
        with _repeatable():
            self._model = Classifier(len(self._places), header["styles"]).eval()
        self._model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})

    def logits(self, texts: Sequence[Tokens]) -> NDArray[np.float64]:
        """(texts, styles)."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        batches = (order[start : start + _BATCH] for start in range(0, len(order), _BATCH))
        with _repeatable(), torch.no_grad():
            found = [self._model(_ids([texts[at] for at in b], self._places)) for b in batches]
        return torch.cat(found).double().numpy()[np.argsort(order)]


def train_transformer_judge(
    folder: Path, posts: Sequence[Example], styles: Sequence[str], steps: int
) -> None:
    counts = Counter(token for post in posts for token in post.tokens)
    words = [word for word, count in counts.most_common(_VOCABULARY) if count > 1]
    places = _number(words)
    by_style = [[post.tokens for post in posts if post.style == style] for style in styles]
    chance = random.Random(0)
    each = max(1, _BATCH // len(styles))
    with _repeatable(), torch.enable_grad():
        model = Classifier(len(words), len(styles))
        optimiser = torch.optim.Adam(model.parameters(), lr=_RATE, fused=True)
        for step in range(steps):
            warm_up, decay = 10 * (step + 1) / steps, (1 - step / steps) / 0.9
            optimiser.param_groups[0]["lr"] = _RATE * min(warm_up, decay, 1)
            optimiser.zero_grad()
            for label, texts in enumerate(by_style):  # apart, as styles differ in length
                ids = _ids(chance.choices(texts, k=each), places)
                dropped = (torch.rand(ids.shape) < 0.1) & (ids >= _FIRST_WORD)
                logits = model(ids.masked_fill(dropped, _UNKNOWN))
                (-logits.log_softmax(dim=1)[:, label].mean()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
    recipe = f"judge:transformer|layers:{_LAYERS}|width:{_WIDTH}|steps:{steps}"
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    save_judge(folder, {"recipe": recipe, "words": words, "styles": len(styles)}, weights)


def _number(words: Sequence[str]) -> dict[str, int]:
    return {word: place for place, word in enumerate(words, _FIRST_WORD)}


def _ids(texts: Sequence[Tokens], places: Mapping[str, int]) -> Tensor:
    rows = [[_CLS, *(places.get(word, _UNKNOWN) for word in text)][:_LONGEST] for text in texts]
    width = max(map(len, rows))
    return torch.tensor([row + [_PAD] * (width - len(row)) for row in rows])


@contextmanager
def _repeatable() -> Iterator[None]:
    """One thread and one seed, leaving the caller's threads and random state as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        torch.set_num_threads(threads)
