"""The system `prompted`: a language model that is asked for a rewrite, and never trained.

It needs no corpus, and then any word names a style. The default model runs on this machine:
SmolLM2-1.7B-Instruct (3.4 GB, and 8 GB of memory), or for Chinese Qwen2.5-1.5B-Instruct, which we
have not run. `language_models` has the other choices.

A prompt must hold `{text}`, and may hold `{to}`, `{history}` and `{limit}`. Any other paragraph is
left out if it has `{history}` and there is none, or `{limit}` and the post need not be shortened.
Where the styles are `neg` and `pos`, the default prompt asks for the opposite opinion. A reply
loses a `<think>` block, a first line such as "Here is the post:", and quotation marks around it.

A reply fails if it is refused, filtered, empty or cut off, or if the prompt is too long. A run
scores it as empty, and a notice gives the count. `transfer` asks twice more, then leaves the post
unchanged and says why. A refusal in plain words, which the server does not mark, counts as output.

A run asks for one reply for each test case and ten for each trial, which is thousands. On a CPU,
lower `eval.personal_cases` or set `prompted.history=none`, and choose a small model.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor

from xstyle.corpus.examples import Answer, Request, Vocabulary
from xstyle.corpus.readers.documents import open_text
from xstyle.corpus.rewrite import Rewrite
from xstyle.errors import InputError
from xstyle.hub import Source
from xstyle.settings import PLACEHOLDER, Settings, check_limits
from xstyle.systems.language_models import (
    CUT_OFF,
    EMPTY,
    TOO_LONG,
    LanguageModel,
    Query,
    Reply,
    ServerModel,
    local_model,
)
from xstyle.systems.model import Model
from xstyle.systems.table import PROMPTED
from xstyle.text.platforms import find_platform
from xstyle.text.tokens import choose_segmentation
from xstyle.training.generator import TextGenerator
from xstyle.training.loop import resolve_device
from xstyle.training.method import Method, Phase
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

# A paragraph is left out if one of its placeholders has nothing to say.
PROMPT = """Here are some {to} posts by one author:
{history}
Write as this author does, but take no facts from these posts.

Rewrite the post below in the style of {to}. Keep its language and its meaning, and every name, \
number and link. Add nothing. Reply with the rewritten post alone.

Use at most {limit} characters.

Post: {text}"""
SENTIMENT_PROMPT = """Here are some {to} reviews by one author:
{history}

Here is a review: "{text}"
Write the same sentence with the opposite opinion, so that it is very {to}. Reply with that one \
sentence only."""
_ENGLISH = Source(
    "HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674", 3425
)
_CHINESE = Source("Qwen/Qwen2.5-1.5B-Instruct", None, 3100)
_SENTIMENTS = {"pos": "positive", "neg": "negative", "positive": "positive", "negative": "negative"}
_SEARCHED_POSTS = 5000  # of an author's latest posts, for the most similar
_MIN_SAMPLING_TEMPERATURE = 0.7  # the lowest temperature of other candidates
_ADVICE = {CUT_OFF: ": raise prompted.max_tokens", TOO_LONG: ": lower prompted.posts"}
_REASONING = re.compile(r"\A.*</think>", re.DOTALL)
_PREAMBLE = re.compile(
    r"\A(?:(?:sure|certainly|of course)\b[^\n]{0,20}?)?here(?:'s|’s| is)\b[^\n]{0,100}:[ \t]*\n"
    r"|\A(?:(?:rewritten )?(?:post|text|sentence)|rewrite|positive|negative):",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”|```\w*\n(.*)```', re.DOTALL)


def prompted(model: Path | str | None = None, **settings: Any) -> Model:
    """A language model that rewrites in any style, for `transfer` or for `run.add`.

    `model` is a hub name or a folder, or with `address=` an OpenAI-compatible server's name for
    it. The other arguments are the `prompted.` settings, such as `history=`, and `prompt=`, which
    is its text or a `Path`.
    """
    given = {"model": model, **settings}
    if isinstance(given.get("prompt"), Path):
        given["prompt"] = read_prompt(given["prompt"])
    return prompted_with({f"prompted.{k}": given[k] for k in given if given[k] is not None})


def prompted_with(settings: dict[str, Any]) -> Model:
    """`prompted`, given settings under their full names."""
    return _CorpusFreeModel(check_limits(Settings().updated(settings)))


def read_prompt(path: Path) -> str:
    """The text of a prompt's file, in any common encoding."""
    try:
        prompt = open_text(str(path), path.expanduser().read_bytes()).start().strip()
    except OSError as error:
        raise InputError(f"cannot read the prompt {path} ({error.strerror}): give a file") from None
    if "{text}" not in prompt:
        raise InputError(f"{path} has no {{text}}: write that where the post should stand")
    return prompt


class PromptedRewriter(TextGenerator):
    """Turns requests into prompts, and replies into posts. A reply that fails becomes ""."""

    seed: Tensor

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.register_buffer("seed", torch.tensor(torch.initial_seed() % 2**31))
        self._failures: dict[Request, str | None] = {}  # of the latest call of `rewrite`

    @property
    def history_posts(self) -> int:
        settings = self.settings.prompted
        if settings.prompt and "{history}" not in settings.prompt:
            return 0
        return {"none": 0, "latest": settings.posts, "similar": _SEARCHED_POSTS}[settings.history]

    @property
    def device(self) -> torch.device:
        return torch.device(resolve_device(self.settings))

    @property
    def language_model(self) -> LanguageModel:
        settings = self.settings.prompted
        if settings.address:
            return ServerModel(settings)
        default = _CHINESE if self.profile.segmentation == "jieba" else _ENGLISH
        return local_model(
            Source.parse(settings.model) if settings.model else default, self.device.type
        )

    def rewrite(self, requests: Sequence[Request], shorten: bool) -> list[Answer]:
        """Only `log_likelihood` gives probabilities, as they double the cost."""
        replies = self._replies(requests, shorten, self.settings.prompted.temperature)
        self._failures = {
            each: reply.failure for each, reply in zip(requests, replies, strict=True)
        }
        return [Answer(reply.text, math.nan) for reply in replies]

    def candidates(self, requests: Sequence[Request], width: int) -> list[list[str]]:
        temperature = max(_MIN_SAMPLING_TEMPERATURE, self.settings.prompted.temperature)
        samples = [
            self._replies(requests, False, temperature, 1 + sample) for sample in range(width)
        ]
        return [
            list(dict.fromkeys(reply.text for reply in replies if not reply.failure))
            for replies in zip(*samples, strict=True)
        ]

    def log_likelihood(self, requests: Sequence[Request], outputs: Sequence[str]) -> Tensor:
        if not self.settings.prompted.likelihoods:
            return torch.full((len(requests),), math.nan)
        prompts, texts = list(map(self.prompt, requests)), list(map(_encodable, outputs))
        return torch.tensor(self.language_model.log_likelihoods(prompts, texts), dtype=torch.double)

    def is_long(self, request: Request) -> bool:
        platform = find_platform(request.target)
        return bool(platform and platform.limit and platform.length(request.text) > platform.limit)

    def prompt(self, request: Request, shorten: bool = False) -> str:
        """The prompt for a request, with its placeholders filled in."""
        settings, platform = self.settings.prompted, find_platform(request.target)
        posts = request.history
        if len(posts) > settings.posts:
            posts = _most_similar(request.text, posts, settings.posts)
        values = {
            "text": request.text,
            "to": _SENTIMENTS.get(request.target.lower(), request.target),
            "history": "\n".join(f"- {' '.join(post.split())}" for post in posts),
            "limit": str(platform.limit) if platform and shorten and self.is_long(request) else "",
        }
        default = SENTIMENT_PROMPT if self.profile.reverses_sentiment else PROMPT
        paragraphs = [
            paragraph
            for paragraph in re.split(r"\n\s*\n", (settings.prompt or default).strip())
            if "{text}" in paragraph or all(map(values.get, PLACEHOLDER.findall(paragraph)))
        ]
        # In one pass, so that a post which holds "{history}" stays as it is.
        return _encodable(PLACEHOLDER.sub(lambda name: values[name[1]], "\n\n".join(paragraphs)))

    @property
    def reads_any_length(self) -> bool:
        return True

    @property
    def fallback_candidates(self) -> int:
        return 2  # a server may charge for each

    def failure(self, request: Request) -> str | None:
        return self._failures.get(request)

    def notices(self) -> list[str]:
        """How many of the latest replies failed, by cause."""
        counts = Counter(filter(None, self._failures.values()))
        return [
            f"for {count:,} of {len(self._failures):,} prompts the reply {failure}, and is scored "
            f"as empty{_ADVICE.get(failure, '')}"
            for failure, count in sorted(counts.items())
        ]

    def _replies(
        self, requests: Sequence[Request], shorten: bool, temperature: float, sample: int = 0
    ) -> list[Reply]:
        settings = self.settings.prompted
        seed = (int(self.seed) * 100 + sample) % 2**31 if temperature else 0
        queries = {
            request: Query(
                self.prompt(request, shorten),
                temperature,
                seed,
                settings.max_tokens or (0 if settings.address else _token_limit(request.text)),
            )
            for request in requests
            if request.text.strip()
        }
        found = self.language_model.replies([*queries.values()]) if queries else []
        replies = dict(zip(queries, found, strict=True))
        return [
            _unwrapped(replies[each], each.text) if each in replies else Reply(each.text)
            for each in requests
        ]


class Prompted(Method):
    """Nothing is learnt, so there are no phases."""

    generator_class = PromptedRewriter

    def __init__(
        self, generator: PromptedRewriter, training_set: TrainingSet, settings: Settings
    ) -> None:
        self.training_set, self.settings, self.optimisers = training_set, settings, {}

    def phases(self) -> list[Phase]:
        return []


class _CorpusFreeModel(Model):
    """`prompted` without a corpus. The posts tell the language, and any word names a style."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(PROMPTED, _rewriter_for([], settings))

    def check_style(self, style: str) -> None:
        if not (isinstance(style, str) and style.strip()):
            raise InputError(f"{style!r} is no style: name one, such as twitter or formal")

    def transfer_requests(self, requests: Sequence[Request], **options: Any) -> list[Rewrite]:
        return self._by_style_and_language(
            requests, lambda model, some: model.transfer_requests(some, **options)
        )

    def rewrite(self, requests: Sequence[Request], **options: Any) -> list[Answer]:
        return self._by_style_and_language(
            requests, lambda model, some: model.rewrite(some, **options)
        )

    def _by_style_and_language(
        self, requests: Sequence[Request], call: Callable[[Model, list[Request]], list[Any]]
    ) -> list[Any]:
        groups: dict[tuple[str, str], list[Request]] = {}
        for request in requests:
            self.check_style(request.target)
            kind = request.target, choose_segmentation([request.text])
            groups.setdefault(kind, []).append(request)
        found: dict[Request, Any] = {}
        for some in groups.values():
            model = Model(PROMPTED, _rewriter_for(some, self.settings))
            found.update(zip(some, call(model, some), strict=True))
        return [found[request] for request in requests]


def _rewriter_for(requests: Sequence[Request], settings: Settings) -> PromptedRewriter:
    styles = tuple(dict.fromkeys(request.target for request in requests))
    reverses = settings.data.reverses
    if reverses == "auto" and any(style.lower() in _SENTIMENTS for style in styles):
        reverses = "sentiment"
    profile = Profile(
        generated=False,
        styles=styles,
        segmentation=choose_segmentation(request.text for request in requests),
        vocabulary=Vocabulary.learn([], 1),
        names=frozenset(),
        casing={},
        usual_length={},
        longest=0,
        reverses=reverses,
    )
    rewriter = PromptedRewriter(profile, settings)
    rewriter.seed.zero_()
    return rewriter


def _most_similar(text: str, posts: tuple[str, ...], count: int) -> tuple[str, ...]:
    """By TF-IDF over runs of characters, which suits any language. They stay oldest first."""
    vectoriser, vectors = _index(posts)
    similarity = (vectors @ vectoriser.transform([text]).T).toarray().ravel()
    return tuple(posts[at] for at in sorted(similarity.argsort(kind="stable")[-count:]))


@lru_cache(maxsize=64)
def _index(posts: tuple[str, ...]) -> tuple[TfidfVectorizer, Any]:
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    return vectoriser, vectoriser.fit_transform([*posts, "."])[:-1]  # all may be blank


def _token_limit(text: str) -> int:
    """Tokens for a reply of over twice the post's length. A small model may never stop."""
    return 32 + 2 * len(_encodable(text).encode()) // 3


def _unwrapped(reply: Reply, source: str) -> Reply:
    """A reply without a chat model's preamble or quotation marks, unless the source has them."""
    text = reply.text
    for wrapping in (_REASONING, _PREAMBLE):
        if not wrapping.search(source):
            text = wrapping.sub("", text).strip()
    if (quoted := _QUOTED.fullmatch(text)) and not _QUOTED.fullmatch(source.strip()):
        text = "".join(quoted.groups("")).strip()
    return Reply(text, reply.failure or (None if text else EMPTY))


def _encodable(text: str) -> str:
    """Exports hold halves of emoji, which neither a tokeniser nor a server takes."""
    return text.encode(errors="ignore").decode()
