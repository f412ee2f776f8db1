"""A generator's own answers, reached sooner: folded weights, drafts, and remembered histories."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from xstyle.layers.drafting import draft_and_verify
from xstyle.layers.folded import FoldedBiAttention, FoldedEncoder
from xstyle.layers.history import BiAttention
from xstyle.layers.padding import similar_lengths
from xstyle.layers.scripts import align
from xstyle.layers.transformer import Encoder
from xstyle.layers.verifying import FoldedWriter, Verifier
from xstyle.layers.writer import CopyingWriter
from xstyle.systems.generator import Draft, Generator, Item, Tokens
from xstyle.systems.persona_generator import PersonaGenerator, ReadPosts
from xstyle.systems.transformer_generator import TransformerGenerator

_WASTE, _ROWS = 300, 64  # padded tokens that cost as much as another batch; rows in one
_REMEMBERED_POSTS = 2**15
_FOLDED: dict[type, Any] = {Encoder: FoldedEncoder, BiAttention: FoldedBiAttention}


class Shortcuts:
    """Answers as the generator does, up to rounding. Where no shortcut fits, it asks it."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._prepared: _Prepared | None = None

    def generate(self, items: Sequence[Item]) -> list[Draft]:
        is_greedy = self.generator.settings.model.beam == 1
        if is_greedy and (prepared := self._for("generate", "candidates", "decode")):
            return prepared.decode(items)
        return self.generator.generate(items)

    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        """Without gradients."""
        if prepared := self._for("log_likelihood"):
            return prepared.log_likelihood(items, outputs)
        with torch.no_grad():
            return self.generator.log_likelihood(items, outputs)

    def forget(self) -> None:
        """Drop the history posts that have been read."""
        if self._prepared:
            self._prepared.posts = None

    def _for(self, *methods: str) -> "_Prepared | None":
        """The shortcuts, if these methods are the usual ones, and it is float32 on a CPU."""
        generator = self.generator
        if (
            not isinstance(generator, TransformerGenerator)
            or generator.training
            or not all(_inherits(generator, TransformerGenerator, name) for name in methods)
            or type(writer := generator.writer) is not CopyingWriter
        ):
            return None
        words = writer.embedding.words
        if not words.is_cpu or words.dtype != torch.float32:
            return None
        if self._prepared is None or not self._prepared.is_current():
            self._prepared = _Prepared(generator, writer)
        return self._prepared


class _Prepared:
    """All that is worked out from one state of the weights."""

    @torch.inference_mode()
    def __init__(self, generator: TransformerGenerator, writer: CopyingWriter) -> None:
        self._generator, self._folded = generator, _folded_parts(generator)
        self._writer = FoldedWriter(writer, generator.is_writable)
        self._weights = list(generator.parameters())
        self._samples: list[Any] = [
            weight.detach().numpy().ravel()[-1:] for weight in self._weights
        ]
        self._state = self._present_state()
        self.posts: ReadPosts | None = None

    def is_current(self) -> bool:
        return self._present_state() == self._state

    def _present_state(self) -> tuple[object, ...]:
        # Fused optimisers change weights without counting a version, hence the samples.
        versions = [(weight._version, weight.data_ptr()) for weight in self._weights]
        return versions, b"".join(self._samples)

    @torch.inference_mode()
    def decode(self, items: Sequence[Item]) -> list[Draft]:
        twin, context = _with_parts(self._generator, self._folded), self._context(items)
        aids, drafts = twin.settings.aids, {}
        discount = aids.word_discount if aids.spans else None
        for rows in similar_lengths([len(item.source) for item in items], _WASTE, _ROWS):
            batch = [items[row] for row in rows]
            source, memory = twin.read(batch, context)
            ids, rules = source.words.numpy(), partial(twin.edit_rules, batch)
            verify = Verifier(self._writer, memory, ids, source.stand_ins.numpy(), rules, discount)
            sources = [
                row[: len(item.source) + 1] for row, item in zip(ids.tolist(), batch, strict=True)
            ]
            for row, output in zip(rows, draft_and_verify(verify, sources), strict=True):
                script = twin.script(items[row].source, output.words[1:], output.moves)
                drafts[row] = Draft(script, output.score)
        return [drafts[row] for row in range(len(items))]

    @torch.inference_mode()
    def log_likelihood(self, items: Sequence[Item], outputs: Sequence[Tokens]) -> Tensor:
        pairs = [(item.source, output) for item, output in zip(items, outputs, strict=True)]
        scripts = {pair: align(*pair) for pair in set(pairs)}
        twin = _with_parts(self._generator, self._folded)
        return twin.score(items, [scripts[pair] for pair in pairs], self._context(items))

    def _context(self, items: Sequence[Item]) -> Any:
        """As `read_context`, but a history post is read only the first time that it comes."""
        generator = self._generator
        if not (generator.history_posts and _inherits(generator, PersonaGenerator, "read_context")):
            return generator.read_context(items)
        known = self.posts
        if known is None or len(known.rows) > _REMEMBERED_POSTS:
            known = generator.read_context([])
        histories = {id(item.history): item.history for item in items}.values()
        if new := tuple(p for history in histories for p in history if p not in known.rows):
            read = generator.read_context([items[0]._replace(history=new)])
            known.rows.update({post: len(known.vectors) - 1 + n for post, n in read.rows.items()})
            known.ids.update(read.ids)
            known = known._replace(vectors=torch.cat([known.vectors, read.vectors[1:]]))
        self.posts = known
        return known


def _inherits(generator: Generator, ancestor: type, method: str) -> bool:
    return getattr(type(generator), method) is getattr(ancestor, method)


def _folded_parts(module: nn.Module) -> dict[str, Any]:
    """A stand-in for each child that is an encoder, or holds one."""
    parts = {}
    for name, child in module.named_children():
        if type(child) in _FOLDED:
            parts[name] = _FOLDED[type(child)](child)
        elif inner := _folded_parts(child):
            parts[name] = _with_parts(child, inner)
    return parts


def _with_parts(module: Any, parts: dict[str, Any]) -> Any:
    """The same module, wired as ever, but finding these parts in place of its own."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **parts)
    return twin
