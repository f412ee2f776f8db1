"""Training the Transformer judge. It shares no code or weights with any system."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Example
from xstyle.metrics.classifiers import save_judge
from xstyle.metrics.transformer_judge import (
    FIRST_WORD,
    HEADS,
    LAYERS,
    LONGEST,
    PAD,
    UNKNOWN,
    WIDTH,
    number_words,
    padded_ids,
)

_VOCABULARY = 10_000
_BATCH = 32
_RATE = 3e-3
_WORD_DROPOUT = 0.1


class Classifier(nn.Module):
    """A Transformer encoder that classifies from a leading <cls> token (persona, Sec. 5.1)."""

    def __init__(self, words: int, styles: int) -> None:
        super().__init__()
        self.words = nn.Embedding(FIRST_WORD + words, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(LONGEST, WIDTH))
        nn.init.normal_(self.words.weight, std=0.02)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 2 * WIDTH, dropout=0.0, batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, styles))

    def forward(self, ids: Tensor) -> Tensor:
        states = self.words(ids) + self.positions[: ids.shape[1]]  # (B, T, D)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=ids == PAD)
        return self.head(states[:, 0])  # (B, styles)


def train_transformer_judge(
    folder: Path, posts: Sequence[Example], styles: Sequence[str], steps: int
) -> None:
    counts = Counter(token for post in posts for token in post.tokens)
    words = [word for word, count in counts.most_common(_VOCABULARY) if count > 1]
    places = number_words(words)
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
                ids = torch.from_numpy(padded_ids(chance.choices(texts, k=each), places))
                dropped = (torch.rand(ids.shape) < _WORD_DROPOUT) & (ids >= FIRST_WORD)
                logits = model(ids.masked_fill(dropped, UNKNOWN))
                (-logits.log_softmax(dim=1)[:, label].mean()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
    recipe = f"judge:transformer|layers:{LAYERS}|width:{WIDTH}|steps:{steps}"
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    save_judge(folder, {"recipe": recipe, "words": words}, weights)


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
