"""`persona+` for Chinese: it keeps a post's words, and chooses what stands between its clauses.

Much of a Chinese voice is there: punctuation, sentence particles, laughter and emoticons, an
opening and a sign-off. A pretrained encoder reads the post, and the history supplies the choices.
"""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from random import Random
from typing import NamedTuple

import regex
import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Answer, Example, Histories, Request
from xstyle.layers.tensors import length_mask, map_buckets, padded
from xstyle.layers.transformer import Sequences
from xstyle.plus.examples import Pair
from xstyle.plus.history import HistoryPath, Ids
from xstyle.plus.voices import EMOJI, entries, is_grave
from xstyle.settings import Settings
from xstyle.text.platforms import find_links
from xstyle.training.backbone import LoRARewriter
from xstyle.training.generator import DEFAULT_STRENGTH, TextGenerator
from xstyle.training.profile import Profile

OPENING, INNER, LAST, CLOSING = range(4)  # the kinds of gap
_LAYERS = 4  # of the encoder: enough to tell where a sentence ends, and its mood
_LONGEST = 500  # subwords that it reads
_CHOICES = 10  # the history's commonest, for each kind of gap
_SIGNED = 0.25  # of a history's posts must share an opening or a sign-off
_LONGEST_SIGNATURE = 12
_CHARACTERS, _FEATURES = 4096, 6
_KEEPING = 16.0  # log-odds of keeping a gap as it is, for each unit of strength
_MINOR = 0.15  # of the likeliest choice's probability: a lot never draws one below it
_TRAINING_LENGTH = 50  # characters
_WASTE = 200
_QUOTED = r"“[^”]*”|\"[^\"]*\"|「[^」]*」|《[^》]*》|#[^#\n]+#|@[\w-]+ ?"
_ASKS = regex.compile(r"[?？]")


class Post(NamedTuple):
    """A post is opening + clause + gap + ... + clause + gap + closing."""

    clauses: tuple[str, ...]
    gaps: tuple[str, ...]  # the opening, one after each clause, and the closing

    @property
    def text(self) -> str:
        body = zip(self.clauses, self.gaps[1:], strict=False)
        return self.gaps[0] + "".join(clause + gap for clause, gap in body) + self.gaps[-1]

    @property
    def kinds(self) -> list[int]:
        return [OPENING, *[INNER] * (len(self.clauses) - 1), LAST, CLOSING]

    def plain(self) -> "Post":
        """With only commas, full stops and question marks."""
        inner = [_plain_mark(gap) for gap in self.gaps[1:-2]]
        last = _plain_mark(self.gaps[-2]).replace("，", "。") if self.ends_in_words else ""
        return Post(self.clauses, ("", *inner, last, ""))

    @property
    def ends_in_words(self) -> bool:
        """Whether a mark may follow the last clause, as none may follow a link or a mention."""
        return bool(self.gaps[-2] or regex.search(r"(?<!@\S*|://\S*)\p{Han}$", self.clauses[-1]))


def _plain_mark(gap: str) -> str:
    return "？" if _ASKS.search(gap) else "，" if regex.fullmatch(r"\p{Han}?[，, ]+", gap) else "。"


@cache
def _gaps() -> regex.Pattern[str]:
    extras = [*entries("chinese", "cheerful"), *entries("chinese", "sad")]
    particle = f"[{''.join(entries('chinese', 'particles'))}]"
    mark = rf"(?:[，。！？!?～~…]|[,.](?![\dA-Za-z])|哈{{2,}}|\L<extras>|{EMOJI.pattern})"
    gap = rf"(?:{particle}?(?: ?{mark})+ ?|{particle}$|(?<=\p{{Han}}) (?=\p{{Han}}))"
    return regex.compile(
        rf"(?:{_QUOTED})(*SKIP)(*FAIL)|(?<=\p{{Han}}{{2}}|[”」》）]){gap}", extras=extras
    )


@lru_cache(maxsize=2**15)
def parse(text: str, opening: str = "", closing: str = "") -> Post:
    """Cut a post at its gaps. `opening` and `closing` are those that its author is known for."""
    opening = opening * (text.startswith(opening) and text != opening)
    body = text[len(opening) :]
    closing = closing * (body.endswith(closing) and body != closing)
    body = body[: len(body) - len(closing)]
    links, clauses, gaps, done = find_links(body), [], [], 0
    for found in _gaps().finditer(body):
        if found.start() > done and not any(a <= found.start() < b for a, b in links):
            clauses.append(body[done : found.start()])
            gaps.append(found[0])
            done = found.end()
    if done < len(body) or not clauses:
        clauses.append(body[done:])
        gaps.append("")
    return Post(tuple(clauses), (opening, *gaps, closing))


class Usage(NamedTuple):
    """What a history puts in each kind of gap, as shares. Questions are counted apart."""

    shares: dict[tuple[int, bool], dict[str, float]]
    opening: str
    closing: str


@lru_cache(maxsize=2**10)
def usage(history: tuple[str, ...]) -> Usage:
    opening = _shared_start(history)
    opening = "".join(regex.findall(r"^\w{1,4}[，：！]", opening))  # a short, whole phrase
    ending = "好好" + _shared_start([post[::-1] for post in history])[::-1]  # a gap follows words
    starts = [gap.end() for gap in _gaps().finditer(ending) if gap.end() < len(ending)]
    closing = ending[starts[-1] :] if starts else ending.lstrip("好")
    # A mark sets it apart. Without one it is a clause, which may not be true of another post.
    closing = "".join(regex.findall(r"[—／/#|@(（][^，。]*\w.*|\bby.+", closing)[:1])
    counts: dict[tuple[int, bool], Counter[str]] = {}
    for post in (parse(text, opening, closing) for text in history):
        for kind, gap in zip(post.kinds, post.gaps, strict=True):
            counts.setdefault((kind, bool(_ASKS.search(gap))), Counter())[gap] += 1
    shares = {
        key: {gap: count / each.total() for gap, count in each.most_common(_CHOICES)}
        for key, each in counts.items()
    }
    return Usage(shares, opening, closing)


def _shared_start(posts: Sequence[str]) -> str:
    """The longest start that enough of the posts have."""
    for size in range(_LONGEST_SIGNATURE, 1, -1):
        starts = Counter(post[:size] for post in posts if len(post) > size)
        for start, count in starts.most_common(1):
            if count >= max(3, _SIGNED * len(posts)):
                return start
    return ""


class Gap(NamedTuple):
    """One choice to make. The first option is what the post has now."""

    kind: int
    place: int  # in the post, of the character before it
    options: tuple[str, ...]
    shares: dict[str, float]

    def features(self) -> list[list[float]]:
        own, is_known = self.shares.get(self.options[0], 0.0), float(bool(self.shares))
        shares = (self.shares.get(option, 0.0) for option in self.options)
        return [
            [
                not n,
                share,
                is_known * math.log(share + 0.01) / 2,
                is_known * (not share),
                own * (not n),
                is_known * (not n),
            ]
            for n, share in enumerate(shares)
        ]


def gaps_of(post: Post, known: Usage) -> list[Gap]:
    found, place = [], 0
    for kind, clause, own in zip(post.kinds, ("", *post.clauses, ""), post.gaps, strict=True):
        place += len(clause)
        asks = bool(_ASKS.search(own))
        shares = known.shares.get((kind, asks), {})
        usual = ["？"] if asks else {INNER: ["，", "。"], LAST: ["。", ""]}.get(kind, [])
        is_free = kind != LAST or post.ends_in_words
        options = dict.fromkeys([own, *(shares if is_free else ()), *(usual if is_free else ())])
        found.append(Gap(kind, max(0, place - 1), tuple(options), shares))
        place += len(own)
    return found


class PunctuationEditor(LoRARewriter, TextGenerator):
    """Scores each gap's options, from the encoder's states beside it and from the history."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.fetch("masked")
        self.backbone = self.backbone.base_model
        self.backbone.encoder.layer = self.backbone.encoder.layer[:_LAYERS]
        width, wide = settings.model.width, self.table.shape[1]
        self.path = HistoryPath(wide, 1, settings) if self.history_posts else None
        self.context = nn.Linear(3 * wide, width)
        self.labels = nn.Embedding(4 * len(profile.styles), width)  # a style and a kind of gap
        self.characters = nn.EmbeddingBag(_CHARACTERS, width)
        nn.init.normal_(self.characters.weight, std=0.1)
        self.query = nn.Sequential(
            *(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU()),
            nn.Linear(2 * width, width + _FEATURES),
        )
        self._ids = lru_cache(maxsize=2**14)(self._ids_of)

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    @property
    def has_strength(self) -> bool:
        return True

    def is_long(self, request: Request) -> bool:
        return False  # it leaves nothing out

    def length(self, text: str) -> int:
        return len(parse(text).gaps)

    def choices(self, requests: Sequence[Request], gaps: Sequence[Sequence[Gap]]) -> Tensor:
        """log p of every gap's options, one request after another: (gaps, options)."""
        texts = list(dict.fromkeys(request.text for request in requests))
        read = self.subwords(
            texts, truncation=True, max_length=_LONGEST, return_offsets_mapping=True
        )
        ids, rows = read["input_ids"], [texts.index(request.text) for request in requests]
        mask = length_mask(ids, self.device)
        states = self.backbone(padded(ids, self.device), mask).last_hidden_state.float()
        post = Sequences(states[rows], mask[rows])
        if self.path:
            histories = [tuple(map(self._ids, request.history)) for request in requests]
            enriched, (history,) = self.path(post, histories, self.table)
            post = post._replace(vectors=self.path.routes[0](enriched, enriched, history))
        owners = [number for number, own in enumerate(gaps) for _ in own]
        every = [gap for own in gaps for gap in own]
        before = [
            sum(start <= gap.place for start, _ in read["offset_mapping"][rows[owner]][1:-1])
            for owner, gap in zip(owners, every, strict=True)
        ]
        after = [min(at + 2, len(ids[rows[n]]) - 1) for n, at in zip(owners, before, strict=True)]
        around = [post.vectors[owners, before], post.vectors[owners, after], post.mean()[owners]]
        styles = [self.profile.style_number(requests[owner].target) for owner in owners]
        labels = [4 * style + gap.kind for style, gap in zip(styles, every, strict=True)]
        options, features = self._options(every)
        state = self.context(torch.cat(around, dim=1)) + 5 * options[:, 0]
        query = self.query(state + self.labels(torch.tensor(labels, device=self.device)))
        scores = (torch.cat([options, features], dim=2) @ query[..., None])[..., 0]
        is_option = length_mask([gap.options for gap in every], self.device)
        return scores.masked_fill(~is_option, -torch.inf).log_softmax(dim=1)

    def _options(self, gaps: Sequence[Gap]) -> tuple[Tensor, Tensor]:
        """Each option's vector, from its characters, and its features."""
        numbers: dict[str, int] = {}
        rows = [[numbers.setdefault(each, len(numbers)) for each in gap.options] for gap in gaps]
        bags = [[0, *(ord(character) % _CHARACTERS for character in each)] for each in numbers]
        offsets = torch.tensor([0, *map(len, bags[:-1])], device=self.device).cumsum(dim=0)
        flat = torch.tensor([number for bag in bags for number in bag], device=self.device)
        features = [torch.tensor(gap.features(), dtype=torch.float32) for gap in gaps]
        return (
            nn.functional.embedding(padded(rows, self.device), self.characters(flat, offsets)),
            nn.utils.rnn.pad_sequence(features, batch_first=True).to(self.device),
        )

    def log_likelihood(self, requests: Sequence[Request], outputs: Sequence[str]) -> Tensor:
        return self.score(list(map(Pair, requests, outputs)))

    def score(self, pairs: Sequence[Pair]) -> Tensor:
        """log p of each target's gaps, given its words. It does not model the words."""
        lengths = [len(pair.target) for pair in pairs]
        return map_buckets(lambda rows: self._score([pairs[n] for n in rows]), lengths, _WASTE, 64)

    def _score(self, pairs: Sequence[Pair]) -> Tensor:
        requests, gaps, wanted = [], [], []
        for request, text, _ in pairs:
            known = usage(request.history)
            source, target = (parse(t, known.opening, known.closing) for t in (request.text, text))
            source = source if source.clauses == target.clauses else target.plain()
            own = [
                gap._replace(options=tuple(dict.fromkeys([*gap.options, right])))
                for gap, right in zip(gaps_of(source, known), target.gaps, strict=True)
            ]
            requests.append(request._replace(text=source.text))
            gaps.append(own)
            wanted += [g.options.index(right) for g, right in zip(own, target.gaps, strict=True)]
        chosen = self.choices(requests, gaps)[range(len(wanted)), wanted]
        return torch.stack([each.sum() for each in chosen.split(list(map(len, gaps)))])

    @torch.no_grad()
    def rewrite(self, requests: Sequence[Request], shorten: bool, draw: int = 0) -> list[Answer]:
        """Each choice is drawn by lot, so that a habit shows as often as it does in the history."""
        answers: list[Answer] = []
        for start in range(0, len(requests), 32):
            asked = requests[start : start + 32]
            known = [usage(request.history) for request in asked]
            posts = [parse(r.text, k.opening, k.closing) for r, k in zip(asked, known, strict=True)]
            gaps = list(map(gaps_of, posts, known))
            found = self.choices(asked, gaps).cpu().split(list(map(len, gaps)))
            answers += [self._drawn(*each, draw) for each in zip(posts, gaps, found, strict=True)]
        return answers

    def candidates(self, requests: Sequence[Request], width: int) -> list[list[str]]:
        drawn = [self.rewrite(requests, False, draw) for draw in range(1, width + 1)]
        return [list(dict.fromkeys(each.text for each in own)) for own in zip(*drawn, strict=True)]

    def _drawn(self, post: Post, gaps: Sequence[Gap], scores: Tensor, draw: int) -> Answer:
        rng, odds = Random(f"{zlib.crc32(ascii(post.text).encode())}/{draw}"), scores.exp()
        odds[:, 0] *= math.exp(_KEEPING * (DEFAULT_STRENGTH - self.strength) / 2)
        odds *= odds >= _MINOR * odds.amax(dim=1, keepdim=True)
        picks = [rng.choices(range(len(row)), row)[0] for row in odds.tolist()]
        if not (self.strength and self.profile.tokeniser(post.text)):
            picks = [0] * len(gaps)
        chosen = tuple(gap.options[pick] for gap, pick in zip(gaps, picks, strict=True))
        return Answer(post._replace(gaps=chosen).text, float(scores[range(len(gaps)), picks].sum()))

    def _ids_of(self, post: str) -> Ids:
        half, ids = self.settings.history.tokens // 2, self.spell(post)
        ids = ids if len(ids) <= 2 * half else ids[:half] + ids[-half:]
        return self.subwords.mask_token_id, *ids  # so that no post is empty


class MarkVoice:
    """A generated voice. With `words`, it may make an opening or a sign-off of any of them."""

    def __init__(self, rng: Random, words: Sequence[str] = ()) -> None:
        def habit(chance: float, options: Sequence[str], most: int = 1) -> tuple[list[str], float]:
            rate = rng.choice((1, 1, 0.9, 0.7, 0.5, 0.3)) * (rng.random() < chance)
            return rng.sample(options, min(len(options), rng.randint(1, most))), rate

        commas, stops = entries("chinese", "commas"), entries("chinese", "stops")
        self._comma, self._stop = habit(0.7, commas), habit(0.7, stops, 2)
        is_alike = rng.random() < 0.6 and " " not in self._stop[0]
        self._last = self._stop if is_alike else habit(0.8, [s.strip() for s in stops] + [""] * 4)
        self._particle = habit(0.2, entries("chinese", "particles"), 2)
        self._extra = habit(0.35, entries("chinese", "cheerful"), 3)
        self._sad = habit(0.3, entries("chinese", "sad"))
        some = rng.sample(words, min(len(words), 2)) or [""]
        openers = [*entries("chinese", "openers"), *(f"{word}：" for word in some * 4)]
        self._opening = habit(0.12 * bool(words), openers)
        sign_offs = [mark + word for mark in ("——", "—", " by", "#") for word in some]
        self._closing = habit(0.12 * bool(words), sign_offs)

    def __call__(self, post: Post, rng: Random) -> Post:
        """`post` must be plain."""
        is_sad = is_grave(post.text, "chinese")

        def pick(habit: tuple[list[str], float], otherwise: str = "") -> str:
            return rng.choice(habit[0]) if rng.random() < habit[1] else otherwise

        def stop(clause: str, gap: str, habit: tuple[list[str], float]) -> str:
            mark = pick(habit, gap)
            if is_sad:
                return gap if regex.search("[！!～~]", mark) else mark
            return pick(self._particle) * (clause[-1] not in "吧呢吗么" and mark != " ") + mark

        inner = [
            pick(self._comma, gap)
            if gap == "，"
            else stop(clause, gap, self._stop)
            if gap == "。"
            else gap
            for clause, gap in zip(post.clauses, post.gaps[1:-2], strict=False)
        ]
        last = post.gaps[-2]
        if last == "。":
            last = stop(post.clauses[-1], last, self._last)
            last += pick(self._sad if is_sad and self._extra[1] else self._extra) * (
                not is_sad or bool(self._extra[1])
            )
        opening = "" if is_sad else pick(self._opening)
        return Post(post.clauses, (opening, *inner, last, pick(self._closing)))


class MarkExamples:
    """Draws posts whose gaps are to be restored, in their author's voice or a generated one."""

    def __init__(
        self, posts: Sequence[Example], histories: Histories, profile: Profile, settings: Settings
    ) -> None:
        self._posts, self._histories, self._settings = posts, histories, settings
        self._styles = profile.styles
        self._words = [word for word in profile.vocabulary.words[100:6000] if word.isalpha()]

    def draw(self, rng: Random) -> Pair:
        post = rng.choice(self._posts)
        if rng.random() >= self._settings.plus.generated_voices:
            return self.in_own_voice(post, rng)
        voice, others = MarkVoice(rng, self._words), rng.choices(self._posts, k=rng.choice((8, 20)))
        history = tuple(voice(_ending(each.text).plain(), rng).text for each in others)
        plain = _ending(post.text).plain()
        request = Request(_in_any_voice(plain, rng), rng.choice(self._styles), history)
        return Pair(request, voice(plain, rng).text)

    def in_own_voice(self, post: Example, rng: Random) -> Pair:
        limit = self._settings.history.posts * (rng.random() > 0.1)
        earlier = self._histories.of(post.user or "", post.style, limit, before=post.start)
        target, history = _ending(post.text), tuple(each.text for each in earlier)
        return Pair(Request(_in_any_voice(target.plain(), rng), post.style, history), target.text)


def _in_any_voice(plain: Post, rng: Random) -> str:
    return (MarkVoice(rng)(plain, rng) if rng.random() < 0.4 else plain).text


def _ending(text: str) -> Post:
    """A post's last clauses, since a long one teaches no more and costs more."""
    post = parse(text)
    while len(post.clauses) > 1 and len(post.text) > _TRAINING_LENGTH:
        post = Post(post.clauses[1:], ("", *post.gaps[2:]))
    return post
