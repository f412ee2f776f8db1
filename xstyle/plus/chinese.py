"""`persona+` for Chinese: it keeps a post's words, and chooses what stands between its clauses.

These *gaps* hold much of a Chinese voice: punctuation, sentence particles, laughter, emoticons, an
opening and a sign-off. The first layers of a pretrained encoder read the post, the history
supplies the options for each gap, and a small network scores them.
"""

import math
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
from xstyle.plus.history import HistoryPath, HistoryRewriter, Ids, sampling_seed
from xstyle.plus.pairs import EMOJI, TrainingPair, is_bad_news, word_list
from xstyle.settings import Settings
from xstyle.text.platforms import find_links
from xstyle.training.generator import DEFAULT_STRENGTH
from xstyle.training.profile import Profile

OPENING, INNER, LAST, CLOSING = range(4)  # the kinds of gap
_LAYERS = 4  # of the encoder: enough to tell where a sentence ends, and its mood
_MAX_SUBWORDS = 500  # subwords that it reads
_MAX_OPTIONS = 10  # the history's commonest, for each kind of gap
_SIGNATURE_SHARE = 0.25  # of a history's posts must share an opening or a sign-off
_LONGEST_SIGNATURE = 12
_CHARACTERS, _FEATURES = 4096, 6
_KEEP_BONUS = 8.0  # log-odds of keeping a gap as it is, for each unit of strength
_MIN_RATIO = 0.15  # of the likeliest choice's probability: a less likely one is never sampled
_TRAINING_LENGTH = 50  # characters
_MAX_PADDING = 200
_QUOTED = r"“[^”]*”|\"[^\"]*\"|「[^」]*」|《[^》]*》|#[^#\n]+#|@[\w-]+ ?"
_QUESTION_MARK = regex.compile(r"[?？]")


class ParsedPost(NamedTuple):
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

    def plain(self) -> "ParsedPost":
        """With only commas, full stops and question marks."""
        inner = [_plain_mark(gap) for gap in self.gaps[1:-2]]
        last = _plain_mark(self.gaps[-2]).replace("，", "。") if self.ends_in_words else ""
        return ParsedPost(self.clauses, ("", *inner, last, ""))

    @property
    def ends_in_words(self) -> bool:
        """Whether a mark may follow the last clause, as none may follow a link or a mention."""
        return bool(self.gaps[-2] or regex.search(r"(?<!@\S*|://\S*)\p{Han}$", self.clauses[-1]))


@lru_cache(maxsize=2**15)
def parse(text: str, opening: str = "", closing: str = "") -> ParsedPost:
    """Cut a post at its gaps. `opening` and `closing` are those that its author is known for."""
    opening = opening * (text.startswith(opening) and text != opening)
    body = text[len(opening) :]
    closing = closing * (body.endswith(closing) and body != closing)
    body = body[: len(body) - len(closing)]
    links, clauses, gaps, done = find_links(body), [], [], 0
    for found in _gap_pattern().finditer(body):
        if found.start() > done and not any(a <= found.start() < b for a, b in links):
            clauses.append(body[done : found.start()])
            gaps.append(found[0])
            done = found.end()
    if done < len(body) or not clauses:
        clauses.append(body[done:])
        gaps.append("")
    return ParsedPost(tuple(clauses), (opening, *gaps, closing))


class GapStatistics(NamedTuple):
    """How often a history uses each option, by the kind of gap and whether it ends a question."""

    shares: dict[tuple[int, bool], dict[str, float]]
    opening: str
    closing: str


@lru_cache(maxsize=2**10)
def gap_statistics(history: tuple[str, ...]) -> GapStatistics:
    opening = _shared_start(history)
    opening = "".join(regex.findall(r"^\w{1,4}[，：！]", opening))  # a short, whole phrase
    ending = "好好" + _shared_start([post[::-1] for post in history])[::-1]  # a gap follows words
    starts = [gap.end() for gap in _gap_pattern().finditer(ending) if gap.end() < len(ending)]
    closing = ending[starts[-1] :] if starts else ending.lstrip("好")
    # A mark sets it apart. Without one it is a clause, which may not be true of another post.
    closing = "".join(regex.findall(r"[—／/#|@(（][^，。]*\w.*|\bby.+", closing)[:1])
    counts: dict[tuple[int, bool], Counter[str]] = {}
    for post in (parse(text, opening, closing) for text in history):
        for kind, gap in zip(post.kinds, post.gaps, strict=True):
            counts.setdefault((kind, bool(_QUESTION_MARK.search(gap))), Counter())[gap] += 1
    shares = {
        key: {gap: count / each.total() for gap, count in each.most_common(_MAX_OPTIONS)}
        for key, each in counts.items()
    }
    return GapStatistics(shares, opening, closing)


class _Gap(NamedTuple):
    """One gap to fill. Its first option is what the post has now."""

    kind: int
    place: int  # in the post, of the character before it
    options: tuple[str, ...]
    shares: dict[str, float]

    def features(self) -> list[list[float]]:
        """For each option, how usual it is in the history."""
        own, is_known = self.shares.get(self.options[0], 0.0), float(bool(self.shares))
        shares = (self.shares.get(option, 0.0) for option in self.options)
        return [
            [
                n == 0,  # the post has it now
                share,
                is_known * math.log(share + 0.01) / 2,
                is_known * (share == 0),
                own * (n == 0),
                is_known * (n == 0),
            ]
            for n, share in enumerate(shares)
        ]


class PunctuationEditor(HistoryRewriter):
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

    def is_long(self, request: Request) -> bool:
        return False  # it leaves nothing out

    def length(self, text: str) -> int:
        return len(parse(text).gaps)

    def option_scores(self, requests: Sequence[Request], gaps: Sequence[Sequence[_Gap]]) -> Tensor:
        """log p of every gap's options, one request after another: (gaps, options)."""
        texts = list(dict.fromkeys(request.text for request in requests))
        read = self.subwords(
            texts, truncation=True, max_length=_MAX_SUBWORDS, return_offsets_mapping=True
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

    def _options(self, gaps: Sequence[_Gap]) -> tuple[Tensor, Tensor]:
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

    def score(self, pairs: Sequence[TrainingPair]) -> Tensor:
        """log p of each target's gaps, given its words. It does not model the words."""
        lengths = [len(pair.target) for pair in pairs]
        return map_buckets(
            lambda rows: self._score([pairs[n] for n in rows]), lengths, _MAX_PADDING, 64
        )

    def _score(self, pairs: Sequence[TrainingPair]) -> Tensor:
        requests, gaps, labels = [], [], []
        for request, text, _ in pairs:
            statistics = gap_statistics(request.history)
            source, target = (
                parse(t, statistics.opening, statistics.closing) for t in (request.text, text)
            )
            source = source if source.clauses == target.clauses else target.plain()
            own = [
                gap._replace(options=tuple(dict.fromkeys([*gap.options, right])))
                for gap, right in zip(_gaps_of(source, statistics), target.gaps, strict=True)
            ]
            requests.append(request._replace(text=source.text))
            gaps.append(own)
            labels += [g.options.index(right) for g, right in zip(own, target.gaps, strict=True)]
        chosen = self.option_scores(requests, gaps)[range(len(labels)), labels]
        return torch.stack([each.sum() for each in chosen.split(list(map(len, gaps)))])

    @torch.no_grad()
    def rewrite(self, requests: Sequence[Request], shorten: bool, sample: int = 0) -> list[Answer]:
        """Each gap is sampled, so that an option shows about as often as in the history."""
        answers: list[Answer] = []
        for start in range(0, len(requests), 32):
            asked = requests[start : start + 32]
            statistics = [gap_statistics(request.history) for request in asked]
            posts = [
                parse(r.text, k.opening, k.closing) for r, k in zip(asked, statistics, strict=True)
            ]
            gaps = list(map(_gaps_of, posts, statistics))
            found = self.option_scores(asked, gaps).cpu().split(list(map(len, gaps)))
            answers += [
                self._sample(*each, sample) for each in zip(posts, gaps, found, strict=True)
            ]
        return answers

    def _sample(
        self, post: ParsedPost, gaps: Sequence[_Gap], scores: Tensor, sample: int
    ) -> Answer:
        rng, weights = Random(sampling_seed(post.text, sample)), scores.exp()
        weights[:, 0] *= math.exp(_KEEP_BONUS * (DEFAULT_STRENGTH - self.strength))
        weights *= weights >= _MIN_RATIO * weights.amax(dim=1, keepdim=True)
        picks = [rng.choices(range(len(row)), row)[0] for row in weights.tolist()]
        if not (self.strength and self.profile.tokeniser(post.text)):
            picks = [0] * len(gaps)
        chosen = tuple(gap.options[pick] for gap, pick in zip(gaps, picks, strict=True))
        return Answer(post._replace(gaps=chosen).text, float(scores[range(len(gaps)), picks].sum()))

    def _ids_of(self, post: str) -> Ids:
        half, ids = self.settings.history.tokens // 2, self.spell(post)
        ids = ids if len(ids) <= 2 * half else ids[:half] + ids[-half:]
        return self.subwords.mask_token_id, *ids  # so that no post is empty


class PunctuationSampler:
    """Draws training pairs from Chinese posts, in their author's voice or a generated one."""

    def __init__(
        self, posts: Sequence[Example], histories: Histories, profile: Profile, settings: Settings
    ) -> None:
        self._posts, self._histories, self._settings = posts, histories, settings
        self._styles = profile.styles
        self._words = [word for word in profile.vocabulary.words[100:6000] if word.isalpha()]

    def draw(self, rng: Random) -> TrainingPair:
        post = rng.choice(self._posts)
        if rng.random() >= self._settings.plus.generated_voices:
            return self.in_own_voice(post, rng)
        voice, others = (
            PunctuationVoice(rng, self._words),
            rng.choices(self._posts, k=rng.choice((8, 20))),
        )
        history = tuple(voice(_last_clauses(each.text).plain(), rng).text for each in others)
        plain = _last_clauses(post.text).plain()
        request = Request(_in_any_voice(plain, rng), rng.choice(self._styles), history)
        return TrainingPair(request, voice(plain, rng).text)

    def in_own_voice(self, post: Example, rng: Random) -> TrainingPair:
        limit = self._settings.history.posts * (rng.random() > 0.1)
        earlier = self._histories.of(post.user or "", post.style, limit, before=post.start)
        target, history = _last_clauses(post.text), tuple(each.text for each in earlier)
        return TrainingPair(
            Request(_in_any_voice(target.plain(), rng), post.style, history), target.text
        )


class PunctuationVoice:
    """A random voice. With `words`, it may make an opening or a sign-off of any of them."""

    def __init__(self, rng: Random, words: Sequence[str] = ()) -> None:
        def sample_options(probability: float, options: Sequence[str], most: int = 1) -> _Options:
            rate = rng.choice((1, 1, 0.9, 0.7, 0.5, 0.3)) * (rng.random() < probability)
            return _Options(rng.sample(options, min(len(options), rng.randint(1, most))), rate)

        commas, stops = word_list("chinese", "commas"), word_list("chinese", "stops")
        self._comma, self._stop = sample_options(0.7, commas), sample_options(0.7, stops, 2)
        is_alike = rng.random() < 0.6 and " " not in self._stop.texts
        self._last = (
            self._stop if is_alike else sample_options(0.8, [s.strip() for s in stops] + [""] * 4)
        )
        self._particle = sample_options(0.2, word_list("chinese", "particles"), 2)
        self._extra = sample_options(0.35, word_list("chinese", "cheerful"), 3)
        self._sad = sample_options(0.3, word_list("chinese", "sad"))
        some = rng.sample(words, min(len(words), 2)) or [""]
        openers = [*word_list("chinese", "openers"), *(f"{word}：" for word in some * 4)]
        self._opening = sample_options(0.12 * bool(words), openers)
        sign_offs = [mark + word for mark in ("——", "—", " by", "#") for word in some]
        self._closing = sample_options(0.12 * bool(words), sign_offs)

    def __call__(self, post: ParsedPost, rng: Random) -> ParsedPost:
        """`post` must be plain."""
        is_sad = is_bad_news(post.text, "chinese")

        def pick(options: _Options, otherwise: str = "") -> str:
            return rng.choice(options.texts) if rng.random() < options.rate else otherwise

        def stop(clause: str, gap: str, options: _Options) -> str:
            mark = pick(options, gap)
            if is_sad:
                return gap if regex.search("[！!～~]", mark) else mark
            return pick(self._particle) * (clause[-1] not in "吧呢吗么" and mark != " ") + mark

        def inner_gap(clause: str, gap: str) -> str:
            if gap == "，":
                return pick(self._comma, gap)
            return stop(clause, gap, self._stop) if gap == "。" else gap

        inner = list(map(inner_gap, post.clauses, post.gaps[1:-2]))
        last = post.gaps[-2]
        if last == "。":
            last = stop(post.clauses[-1], last, self._last)
            last += pick(self._sad if is_sad and self._extra.rate else self._extra)
        opening = "" if is_sad else pick(self._opening)
        return ParsedPost(post.clauses, (opening, *inner, last, pick(self._closing)))


def _plain_mark(gap: str) -> str:
    return (
        "？"
        if _QUESTION_MARK.search(gap)
        else "，"
        if regex.fullmatch(r"\p{Han}?[，, ]+", gap)
        else "。"
    )


@cache
def _gap_pattern() -> regex.Pattern[str]:
    extras = [*word_list("chinese", "cheerful"), *word_list("chinese", "sad")]
    particle = f"[{''.join(word_list('chinese', 'particles'))}]"
    mark = rf"(?:[，。！？!?～~…]|[,.](?![\dA-Za-z])|哈{{2,}}|\L<extras>|{EMOJI.pattern})"
    gap = rf"(?:{particle}?(?: ?{mark})+ ?|{particle}$|(?<=\p{{Han}}) (?=\p{{Han}}))"
    return regex.compile(
        rf"(?:{_QUOTED})(*SKIP)(*FAIL)|(?<=\p{{Han}}{{2}}|[”」》）]){gap}", extras=extras
    )


def _shared_start(posts: Sequence[str]) -> str:
    """The longest start that enough of the posts have."""
    for size in range(_LONGEST_SIGNATURE, 1, -1):
        starts = Counter(post[:size] for post in posts if len(post) > size)
        for start, count in starts.most_common(1):
            if count >= max(3, _SIGNATURE_SHARE * len(posts)):
                return start
    return ""


def _gaps_of(post: ParsedPost, statistics: GapStatistics) -> list[_Gap]:
    found, place = [], 0
    for kind, clause, own in zip(post.kinds, ("", *post.clauses, ""), post.gaps, strict=True):
        place += len(clause)
        is_question = bool(_QUESTION_MARK.search(own))
        shares = statistics.shares.get((kind, is_question), {})
        usual = ["？"] if is_question else {INNER: ["，", "。"], LAST: ["。", ""]}.get(kind, [])
        is_free = kind != LAST or post.ends_in_words
        options = dict.fromkeys([own, *(shares if is_free else ()), *(usual if is_free else ())])
        found.append(_Gap(kind, max(0, place - 1), tuple(options), shares))
        place += len(own)
    return found


def _in_any_voice(plain: ParsedPost, rng: Random) -> str:
    return (PunctuationVoice(rng)(plain, rng) if rng.random() < 0.4 else plain).text


def _last_clauses(text: str) -> ParsedPost:
    """The end of a post. Long posts cost more, and teach no more."""
    post = parse(text)
    while len(post.clauses) > 1 and len(post.text) > _TRAINING_LENGTH:
        post = ParsedPost(post.clauses[1:], ("", *post.gaps[2:]))
    return post


class _Options(NamedTuple):
    """What a generated voice writes in one kind of gap, and in what share of such gaps."""

    texts: list[str]
    rate: float
