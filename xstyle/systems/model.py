"""A trained model of any system: text in, text out, and the folder that it is saved in.

`Model.rewrite` gives the network's own output, by which the papers' systems are scored.
`Model.transfer` gives what a user would post, after the guard. `build` makes a model to train.

A model's folder holds `model.json` (the format, system and settings), `vocabulary.json` (what it
knows of its corpus) and `weights.safetensors`. Earlier formats open through `xstyle.formats`.
"""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import safetensors.torch
import torch

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Answer, Request
from xstyle.corpus.rewrite import Rewrite
from xstyle.errors import InputError
from xstyle.files import read_folder
from xstyle.settings import ADDRESS, Settings
from xstyle.systems.table import (
    GUARD_MODULE,
    OLD_FORMATS_MODULE,
    OWN,
    SYSTEMS,
    code_checksum,
    find_system,
    method_class,
    name_of,
)
from xstyle.text.surface import OutputToken, align_to_source, restore
from xstyle.text.tokens import Tokeniser, has_link
from xstyle.training.generator import Draft, Generator, Item, Rewriter, TextGenerator, Tokens
from xstyle.training.loop import Adaptation, check_adaptable, resolve_device
from xstyle.training.method import Method
from xstyle.training.profile import Profile

FORMAT = 3
_OLD_FORMATS = f"{OLD_FORMATS_MODULE}:earlier_generator"
_FILES = ("model.json", "vocabulary.json", "weights.safetensors")
_CHUNK = 1024  # requests at once: bounds memory
_MOST_ALTERNATIVES = 20
_log = logging.getLogger(__name__)
History = Iterable[str] | None


class Model:
    """Rewrites posts. Load one with `xstyle.load_model`, then call `transfer`."""

    def __init__(self, system: str, generator: Rewriter, header: bytes | None = None) -> None:
        """`header` is the `model.json` that it was read from, whose format it keeps."""
        self.system, self.generator, self._header = system, generator, header
        self._code = code_checksum(system)
        # The cache is bounded, so that a stream of posts can be endless.
        self.tokens = lru_cache(maxsize=4 * _CHUNK)(partial(_tokenise, generator.profile.tokeniser))

    @property
    def styles(self) -> tuple[str, ...]:
        return self.generator.profile.styles

    @property
    def settings(self) -> Settings:
        return self.generator.settings

    @property
    def uses_history(self) -> bool:
        return self.generator.history_posts > 0

    def transfer(
        self,
        text: str,
        to: str,
        history: History = (),
        *,
        strength: float | None = None,
        shorten: bool = False,
        alternatives: int = 0,
    ) -> Rewrite:
        """Rewrite `text` in the style `to`, in the voice of `history` (oldest post first).

        `strength` runs from 0, which keeps the post, to 1. At 0.5 the model is as trained.
        Edits that would change what the post says are undone. `shorten` asks for a single post
        in place of a thread, and `alternatives` for at most so many other rewrites (up to 20).
        The result is a string that also has `parts`, `notices` and `alternatives`.

        The `+` systems weigh style against content by `strength`. The papers' systems add
        8 * (0.5 - strength) to their pointer's log odds of copying, which loses content near 1.
        The baselines take no strength, and at preset `paper` only the `+` systems do.
        """
        request = Request(_text(text), to, self._recent(history))
        (rewrite,) = self.transfer_requests(
            [request], strength=strength, shorten=shorten, alternatives=alternatives
        )
        return rewrite

    def transfer_lines(
        self,
        lines: Iterable[str],
        to: str,
        history: History = (),
        *,
        strength: float | None = None,
        shorten: bool = False,
        alternatives: int = 0,
    ) -> Iterator[Rewrite]:
        """`transfer` each line as a post, a chunk at a time."""
        self.check_style(to)
        self.check_strength(strength)
        posts, lines = self._recent(history), iter(lines)
        while chunk := [Request(_text(line), to, posts) for line in islice(lines, _CHUNK)]:
            yield from self.transfer_requests(
                chunk, strength=strength, shorten=shorten, alternatives=alternatives
            )

    def transfer_requests(
        self,
        requests: Sequence[Request],
        *,
        strength: float | None = None,
        shorten: bool = False,
        alternatives: int = 0,
    ) -> list[Rewrite]:
        """`transfer`, for many requests that each have their own style and history."""
        self.check_strength(strength)
        if not (isinstance(alternatives, Integral) and 0 <= alternatives <= _MOST_ALTERNATIVES):
            raise InputError(
                f"alternatives={alternatives!r}: choose a whole number from 0 to "
                f"{_MOST_ALTERNATIVES}"
            )
        transfer = resolve_name(f"{GUARD_MODULE}:GuardedTransfer")(self, strength, alternatives)
        return transfer(requests, shorten)

    def _recent(self, history: History) -> tuple[str, ...]:
        """The posts of a history that the generator reads, without blank ones."""
        if isinstance(history, str | os.PathLike):
            raise InputError("a history is a list of posts: read a file with xstyle.read_history")
        posts = map(_text, () if history is None else history)
        return tuple(post for post in posts if self.tokens(post))[-self.generator.history_posts :]

    def served_at(self, address: str | None) -> "Model":
        """Let a prompted model ask this server. Its files never hold an address."""
        if address:
            if not find_system(self.system).is_external:
                raise InputError(f"{self.system} runs on this machine: leave out the address")
            self.generator.settings = self.settings.updated({ADDRESS: address}).checked()
        return self

    def check_style(self, style: str) -> None:
        self.generator.profile.style_number(style)

    def check_strength(self, strength: float | None) -> None:
        if strength is None:
            return
        if not self.generator.has_strength:
            raise InputError(
                f"{self.system} has no strength dial: leave it out, or use a system "
                "such as persona or mssrnet with aids.pointer on"
            )
        if not (isinstance(strength, Real) and 0 <= strength <= 1):
            raise InputError(f"strength={strength!r}: choose a number from 0 to 1")

    @torch.no_grad()
    def rewrite(
        self, requests: Sequence[Request], *, strength: float | None = None, shorten: bool = False
    ) -> list[Answer]:
        """The model's own answers, unguarded. Requests that it cannot tell apart get the same."""
        self.check_strength(strength)
        if isinstance(self.generator, TextGenerator):
            trimmed = list(map(self._trimmed, requests))
            unique = list(dict.fromkeys(trimmed))
            with self.generator.at_strength(strength):
                answers = dict(zip(unique, self.generator.rewrite(unique, shorten), strict=True))
            return [answers[request] for request in trimmed]
        items = [self.item(request) for request in requests]
        distinct = sorted(dict.fromkeys(items), key=lambda item: len(item.source))
        drafts: dict[Item, Draft] = {}
        with self.generator.at_strength(strength):
            for start in range(0, len(distinct), _CHUNK):
                chunk = distinct[start : start + _CHUNK]
                drafts.update(zip(chunk, self.on_tokens.generate(chunk), strict=True))
        detokenise = lru_cache(maxsize=None)(self._detokenise)
        return [
            Answer(detokenise(request.text, *drafts[item].script), drafts[item].log_probability)
            for request, item in zip(requests, items, strict=True)
        ]

    def failure(self, request: Request) -> str | None:
        """Why the latest call of `rewrite` gave no text for a request, if it gave none."""
        return self.generator.failure(self._trimmed(request))

    def candidates(
        self, requests: Sequence[Request], width: int, strength: float | None = None
    ) -> list[list[str]]:
        """Each request's likeliest rewrites, unguarded. Some systems have none."""
        if not requests:
            return []
        with self.generator.at_strength(strength):
            if isinstance(self.generator, TextGenerator):
                return self.generator.candidates(list(map(self._trimmed, requests)), width)
            found = self.on_tokens.candidates(list(map(self.item, requests)), width)
        return [
            [self._detokenise(request.text, *draft.script) for draft in drafts]
            for request, drafts in zip(requests, found, strict=True)
        ]

    @torch.no_grad()
    def log_likelihood(self, requests: Sequence[Request], outputs: Sequence[str]) -> list[float]:
        """log p(output | request), summed over tokens and the end mark."""
        pairs: list[tuple[Any, Any]]
        if isinstance(self.generator, TextGenerator):
            pairs = list(zip(map(self._trimmed, requests), outputs, strict=True))
            scorer: Any = self.generator
        else:
            pairs = list(zip(map(self.item, requests), map(self.tokens, outputs), strict=True))
            scorer = self.on_tokens
        distinct, scores = list(dict.fromkeys(pairs)), []
        for start in range(0, len(distinct), _CHUNK):
            inputs, targets = zip(*distinct[start : start + _CHUNK], strict=True)
            scores += scorer.log_likelihood(inputs, targets).tolist()
        by_pair = dict(zip(distinct, scores, strict=True))
        return [by_pair[pair] for pair in pairs]

    @property
    def on_tokens(self) -> Generator:
        """The generator, for a system that works on the corpus's tokens and not on raw text."""
        return cast(Generator, self.generator)

    def _trimmed(self, request: Request) -> Request:
        """A request without the posts that the generator would not read."""
        self.check_style(request.target)
        limit = self.generator.history_posts
        return request._replace(history=tuple(request.history[-limit:]) if limit else ())

    def item(self, request: Request) -> Item:
        """A request as the generator sees it."""
        limit = self.generator.history_posts
        read = partial(_history_tokens, self.generator.profile.tokeniser)
        history = tuple(map(read, request.history[-limit:])) if limit else ()
        style = self.generator.profile.style_number(request.target)
        return Item(self.tokens(request.text), style, history, has_link(request.text))

    def _detokenise(self, source: str, words: Tokens, moves: tuple[int, ...]) -> str:
        """An output as text, with the source's links, capitals and spacing."""
        profile, forms = self.generator.profile, self.tokens(source)
        if not forms:  # blank, or only a link: nothing to rewrite
            return source
        if any(move >= 0 for move in moves):
            steps = zip(words, moves, strict=True)
            tokens = [OutputToken(word, move if move >= 0 else None) for word, move in steps]
        else:
            tokens = align_to_source(forms, words, known=profile.vocabulary)
        return restore(source, tokens, profile.tokeniser, profile.casing)

    def to_files(self) -> dict[str, bytes]:
        """The contents of the model's folder."""
        reads, flat = find_system(self.system).reads, self.settings.flat()
        # Reading options can name files and accounts.
        settings = {k: flat[k] for k in flat if reads(k) and not k.startswith("data.")}
        header = {"format": FORMAT, "system": self.system, "settings": settings}
        header |= {"code": self._code} if self._code else {}
        weights = {name: value.cpu() for name, value in self.generator.state_dict().items()}
        contents = (
            self._header or json.dumps(header, indent=1).encode(),
            json.dumps(self.generator.profile.to_record()).encode(),
            safetensors.torch.save(weights),
        )
        return dict(zip(_FILES, contents, strict=True))

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], where: str = "the model") -> "Model":
        """Rebuild a model from JSON and safetensors. Nothing is unpickled or run."""
        for name in _FILES:
            if name not in files:
                raise InputError(f"{where} has no {name}: give a folder under a run's models/")
        with _reading(where, "model.json"):
            header = json.loads(files["model.json"])
            if header["format"] not in range(1, FORMAT + 1):
                raise InputError(f"{where} has format {header['format']}: upgrade xstyle")
            if (system := header["system"]) not in SYSTEMS | OWN:
                raise InputError(
                    f"{where} is of {system!r}, which xstyle lacks: if that is your own method, "
                    "give its file, still under that name, with --method (in Python, "
                    "xstyle.load_model's method=), or else upgrade"
                )
            stored = dict(header["settings"])
            settings = Settings.from_stored(stored).checked()
        _check_code(system, header.get("code"), where)
        method = method_class(system)  # a user's file fails as itself
        with _reading(where, "vocabulary.json"):
            profile = Profile.from_record(json.loads(files["vocabulary.json"]))
            generator_class = method.generator_for(profile)
            if header["format"] == FORMAT:
                generator = generator_class(profile, settings)
            else:
                generator = resolve_name(_OLD_FORMATS)(generator_class, profile, settings, stored)
        with _reading(where, "weights.safetensors"):
            generator.load_state_dict(safetensors.torch.load(files["weights.safetensors"]))
        return cls(system, generator.eval(), files["model.json"])

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Model":
        return cls.from_files(read_folder(Path(folder)), str(folder))


def build(
    system: str,
    dataset: Dataset,
    settings: Settings,
    start_from: Model | None = None,
    *,
    seed: int | None = None,
) -> tuple[Model, Method]:
    """A model, untrained or a copy of `start_from`, and the method that will train it.

    Give both to `xstyle.training.loop.train`. `seed` fixes the initial weights.
    """
    if seed is not None:
        torch.manual_seed(seed)
    method = method_class(system)
    if start_from is None:
        profile = Profile.of(dataset, settings.model.vocabulary)
        model = Model(system, method.generator_for(profile)(profile, settings))
    else:
        model = _copy_to_adapt(start_from, system, dataset)
        is_text = isinstance(model.generator, TextGenerator)  # a format-1 model is not
        method = (method.adaptation() if is_text else None) or Adaptation
    generator = model.generator.to(resolve_device(settings))
    posts = method.training_set_class(dataset, generator.profile, settings, generator.history_posts)
    return model, method(generator, posts, settings)


def _copy_to_adapt(original: Model, system: str, dataset: Dataset) -> Model:
    if original.system != system:
        raise InputError(f"--from names a {original.system} model: train {original.system}")
    if find_system(system).is_external:
        raise InputError(f"{system} learns nothing, so it cannot be adapted: leave out --from")
    check_adaptable(original.generator.profile, dataset)
    return Model.from_files(original.to_files())


def load_model(
    folder: Path | str, *, method: Path | str | None = None, address: str | None = None
) -> Model:
    """Open a folder under a run's `models/`. Nothing in it is unpickled or run.

    A model of your own method needs that `method`'s file, which is run. One that was prompted on a
    server needs that server's `address`.
    """
    if method is not None:
        name_of(method)
    folder = Path(folder)
    inside = sorted(path for path in (folder / "models").glob("[!.]*") if path.is_dir())
    if inside:
        raise InputError(f"{folder} is a whole run: give one of its models, such as {inside[0]}")
    return Model.load(folder).served_at(address)


def _tokenise(tokeniser: Tokeniser, text: str) -> Tokens:
    return tuple(token.form for token in tokeniser.spans(text))


_history_tokens = lru_cache(maxsize=2**16)(_tokenise)  # history posts recur across requests


def _check_code(system: str, trained_with: str | None, where: str) -> None:
    """Old weights must not run under new code. It is checked before any of that code runs."""
    present = code_checksum(system)
    if present and not trained_with:
        _log.warning(
            "%s does not record the code that trained it. If %s's file has been edited since, "
            "train it again.",
            where,
            system,
        )
    elif present != trained_with:
        raise InputError(
            f"{where} was trained with other code than {system}'s file now holds: train it again "
            "from that file, or give the file as it was"
        )


@contextmanager
def _reading(where: str, name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{where}: {name} is damaged; copy or train it again") from None


def _text(post: object) -> str:
    if not isinstance(post, str):
        raise InputError(f"a post must be text, not {post!r}: drop empty cells, or convert them")
    return post
