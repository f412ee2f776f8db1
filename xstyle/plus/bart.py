"""BART with the history's path beside it: the network of `persona+`, and how it decodes."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from random import Random
from typing import Any, NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Answer, Request
from xstyle.layers.tensors import length_buckets, length_mask, padded, restore_order, select_rows
from xstyle.layers.transformer import KeysValues, Sequences
from xstyle.plus.examples import Pair
from xstyle.plus.history import (
    COMMON,
    History,
    HistoryPath,
    HistoryPointer,
    Ids,
    Lexicon,
    Pieces,
    Recurring,
)
from xstyle.plus.voices import spelt_out
from xstyle.settings import Settings
from xstyle.text.platforms import find_links, replace_spans
from xstyle.training.backbone import LoRARewriter
from xstyle.training.generator import DEFAULT_STRENGTH, TextGenerator
from xstyle.training.profile import Profile

_LINK = "URL"  # stands for each link, which would take a dozen subwords
_LINK_MARK = regex.compile(_LINK)
_LONG_WORD = regex.compile(r"\w{3,}")
_TUNED_ENCODER_LAYERS = 2  # the top ones; below them no gradient is needed
_LONGEST = 480  # subwords: a longer post is given back as it is
_PASTED_POSTS = 5
_CACHE_NAMES = ("cache", "past_key_values")  # in later releases of transformers, and in earlier
_TRAINING_WASTE, _DECODING_WASTE, _ROWS = 50, 600, 64
_VERIFIED = 48  # subwords that a pass can check at little more cost than one
_LONGEST_DRAFT = 16
_KEEPING, _CHANGING = 16.0, 5.0  # log-odds of copying, for each unit of strength below and above
_TWO_WAY, _MINOR = 0.7, 0.12  # what makes a choice one that is drawn by lot
_UNSURE = 0.25  # with no subword this likely, it puts no other word in a name's place


class Encoded(NamedTuple):
    """All that the decoder reads of a batch."""

    post: Sequences
    condition: Tensor  # (B, 1, D): the target style, and whether parts may be left out
    routes: tuple[KeysValues, ...]
    recurring: Recurring | None
    keys: Tensor | None

    def rows(self, rows: Tensor) -> "Encoded":
        routes = tuple(select_rows(route, rows) for route in self.routes)
        return select_rows(self._replace(routes=None), rows)._replace(routes=routes)  # type: ignore


class Menu(NamedTuple):
    """The C subwords that a batch could use. Scoring all of BART's would be a third of the work."""

    tokens: Tensor  # (C,)
    vectors: Tensor  # (C, D)
    is_own: Tensor  # (B, C), so that a rewrite does not depend on its batch

    @classmethod
    def of(cls, lexicons: Iterable[Lexicon], table: Tensor) -> "Menu":
        is_own = torch.stack([torch.from_numpy(each.menu()) for each in lexicons]).to(table.device)
        tokens = is_own.any(dim=0).nonzero()[:, 0]
        return cls(tokens, table[tokens], is_own[:, tokens])


class Positions(nn.Module):
    """BART's position vectors, for rows that have each written a different number of subwords."""

    def __init__(self, learnt: Any) -> None:
        super().__init__()
        self.learnt, self.places = learnt, torch.zeros(0)

    def forward(self, *_: object, **__: object) -> Tensor:
        return self.learnt.weight[self.places + self.learnt.offset]


class Output:
    """A rewrite being written, and the place in its source that it would copy from next."""

    def __init__(self, source: Ids, history: History, lot: str) -> None:
        self.source, self.lot = source, lot
        self.habits = list({token for post in history for token in post[1:-1]} - {*source})
        self.written: list[int] = []
        self.cursor, self.log_probability = 1, 0.0

    def draft(self, length: int) -> Ids:
        """The subwords that follow if the source is copied from here on."""
        return (self.source[self.cursor :] + self.source[-1:] * length)[:length]

    def write(self, token: int, folded: Sequence[int]) -> None:
        """`folded` gives the same number to subwords that differ only in case."""
        self.written.append(token)
        latest = [folded[each] for each in self.written[-3:]]
        if latest[-1] == folded[self.draft(1)[0]]:
            self.cursor += 1
            return
        source = [folded[each] for each in self.source]
        for size in range(len(latest), 0, -1):
            ends = range(max(size, self.cursor + 1 - 6 * (size - 1)), len(source))
            if found := [end for end in ends if source[end - size : end] == latest[-size:]]:
                if size > 1 or found[0] - self.cursor < 6:
                    self.cursor = min(found, key=lambda end: abs(end - self.cursor))
                return

    @property
    def has_run_away(self) -> bool:
        return len(self.written) > 2 * len(self.source) + 24


class BartRewriter(LoRARewriter, TextGenerator):
    """Rewrites a post subword by subword, for a style, in the voice of a history."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.fetch("encoder-decoder")
        body, width, own = self.backbone.model, self.table.shape[1], settings.plus
        self.tune([*body.encoder.layers[-_TUNED_ENCODER_LAYERS:], *body.decoder.layers])
        body.decoder.embed_positions = Positions(body.decoder.embed_positions)
        self.conditions = nn.Parameter(torch.zeros(len(profile.styles) + 1, width))  # last: cutting
        is_wired = self.history_posts and own.wiring == "paper"
        self.path = HistoryPath(width, len(body.decoder.layers), settings) if is_wired else None
        has_pointer = self.history_posts and own.pointer
        self.pointer = HistoryPointer(width, settings.model.width) if has_pointer else None
        self._routes: tuple[KeysValues, ...] = ()  # of the batch that the decoder is reading
        for number, layer in enumerate(body.decoder.layers if is_wired else ()):
            layer.encoder_attn.register_forward_hook(partial(self._route, number), with_kwargs=True)
        self._start, self._end = self.subwords.bos_token_id, self.subwords.eos_token_id
        self._opening = (self.backbone.config.decoder_start_token_id, self._start)
        self._banned = sorted({*self.subwords.all_special_ids} - {self._end})
        pieces = self.subwords.convert_ids_to_tokens(list(range(len(self.subwords))))
        numbers: dict[str, int] = {}
        self._folded = [numbers.setdefault(piece.lower(), len(numbers)) for piece in pieces]
        self._folded += range(len(self._folded), len(self.table))
        self._pieces = Pieces(pieces, len(self.table))
        self.ids = lru_cache(maxsize=2**14)(self._ids_of)  # history posts repeat

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    @property
    def has_strength(self) -> bool:
        return True

    # The network

    def encode(self, requests: Sequence[Request], cuts: Sequence[bool]) -> Encoded:
        sources, histories = [self.ids(r.text) for r in requests], [*map(self._history, requests)]
        if self.settings.plus.wiring == "pasted":
            pasted = (sum(history[-_PASTED_POSTS:], ()) for history in histories)
            sources = [before + source for before, source in zip(pasted, sources, strict=True)]
        mask, table = length_mask(sources, self.device), self.table
        post = self.backbone.model.encoder(padded(sources, self.device), mask).last_hidden_state
        styles = [self.profile.style_number(request.target) for request in requests]
        cutting = torch.tensor(cuts, device=self.device)[:, None] * self.conditions[-1]
        condition = (self.conditions[styles] + cutting)[:, None].to(table.dtype)
        routes, recurring, keys = (), None, None
        if self.path:
            post, routes = self.path(Sequences(post, mask), histories, table)
        if self.pointer:
            recurring = Recurring.of(histories, self.device)
            keys = self.pointer.keys(recurring, table)
        return Encoded(Sequences(post, mask), condition, routes, recurring, keys)

    def decode(self, encoded: Encoded, latest: Tensor, places: Tensor, **cached: Any) -> Any:
        """Run the backbone's decoder over the subwords `latest` (B, S), which stand at `places`."""
        decoder = self.backbone.model.decoder
        decoder.embed_positions.places, self._routes = places, encoded.routes
        return decoder(
            inputs_embeds=decoder.embed_tokens(latest) + encoded.condition,
            encoder_hidden_states=encoded.post.vectors,
            encoder_attention_mask=encoded.post.mask,
            use_cache=bool(cached),
            **cached,
        )

    def _route(self, number: int, _: nn.Module, args: Any, kwargs: Any, result: Any) -> Any:
        assert self.path
        previous = args[0] if args else kwargs["hidden_states"]
        return self.path.routes[number](previous, result[0], self._routes[number]), *result[1:]

    def probabilities(self, encoded: Encoded, states: Tensor, latest: Tensor, menu: Menu) -> Tensor:
        """Of each subword coming next: (B, S, V). Those off a row's menu get only the pointer's."""
        logits = nn.functional.linear(states, menu.vectors).float()
        offered = logits.masked_fill_(~menu.is_own[:, None], -torch.inf).softmax(dim=-1)
        shares = logits.new_zeros(*states.shape[:2], len(self.table))
        shares.index_copy_(2, menu.tokens, offered)
        if not (self.pointer and encoded.recurring):
            return shares
        pointed = self.pointer(states, latest, encoded.recurring, encoded.keys)
        tokens = encoded.recurring.tokens[:, None].expand(-1, latest.shape[1], -1)
        return shares.mul_(pointed[..., :1]).scatter_add_(2, tokens, pointed[..., 1:])

    # Likelihood

    def log_likelihood(self, requests: Sequence[Request], outputs: Sequence[str]) -> Tensor:
        asked = zip(requests, outputs, strict=True)
        return self.score([Pair(request, text, self.is_long(request)) for request, text in asked])

    def score(self, pairs: Sequence[Pair]) -> Tensor:
        """log p of each pair's target, under teacher forcing: (B,)."""
        lengths = [len(self.ids(p.request.text)) + 2 * len(self.ids(p.target)) for p in pairs]
        groups = list(length_buckets(lengths, 3 * _TRAINING_WASTE, _ROWS // 2))
        scores = [self._score([pairs[row] for row in rows]) for rows in groups]
        return restore_order(groups, scores)

    def length(self, text: str) -> int:
        """How many choices writing a text takes."""
        return len(self.ids(text)) - 1

    def _score(self, pairs: Sequence[Pair]) -> Tensor:
        encoded = self.encode([pair.request for pair in pairs], [pair.cuts for pair in pairs])
        targets = [self.ids(pair.target) for pair in pairs]
        ids = padded([self._opening[:1] + target for target in targets], self.device)
        places = torch.arange(ids.shape[1] - 1, device=self.device)[None]
        states = self.decode(encoded, ids[:, :-1], places).last_hidden_state[:, 1:]
        latest, wanted, mask = ids[:, 1:-1], ids[:, 2:], length_mask(targets, self.device)[:, 1:]
        table, columns = self.table, wanted[mask]
        if self.training:  # the whole vocabulary would be a third of the work
            read = [token for pair in pairs for token in self.ids(pair.request.text)]
            parts = [torch.arange(min(COMMON, len(table))), torch.tensor(read), wanted.cpu()]
            parts += [encoded.recurring.tokens.cpu()] if encoded.recurring else []
            menu = torch.cat([part.flatten() for part in parts]).unique().to(self.device)
            table, columns = table[menu], torch.searchsorted(menu, columns)
        logits = nn.functional.linear(states[mask], table).float()
        chosen = -nn.functional.cross_entropy(logits, columns, reduction="none")
        if self.pointer and encoded.recurring:
            pointed = self.pointer(states, latest, encoded.recurring, encoded.keys)
            is_wanted = encoded.recurring.tokens[:, None] == wanted[..., None]
            copied = (pointed[..., 1:] * is_wanted).sum(dim=-1)[mask]
            kept = pointed[..., 0][mask]
            chosen = torch.logaddexp(chosen + (kept + 1e-30).log(), (copied + 1e-30).log())
        return chosen.new_zeros(mask.shape).masked_scatter(mask, chosen).sum(dim=1)

    # Decoding

    @torch.no_grad()
    def rewrite(self, requests: Sequence[Request], shorten: bool, draw: int = 0) -> list[Answer]:
        """Another `draw` casts other lots."""
        answers = [Answer(request.text, 0.0) for request in requests]
        readable = [row for row, request in enumerate(requests) if self._can_read(request.text)]
        lengths = [len(self.ids(requests[row].text)) for row in readable]
        for group in length_buckets(lengths, _DECODING_WASTE, _ROWS) if self.strength else ():
            asked = [requests[readable[place]] for place in group]
            outputs = self._write(asked, [shorten and self.is_long(each) for each in asked], draw)
            for place, request, output in zip(group, asked, outputs, strict=True):
                text = request.text if output.has_run_away else self._text(request.text, output)
                answers[readable[place]] = Answer(text, output.log_probability)
        return answers

    def candidates(self, requests: Sequence[Request], width: int) -> list[list[str]]:
        drawn = [self.rewrite(requests, False, draw) for draw in range(1, width + 1)]
        return [list(dict.fromkeys(each.text for each in own)) for own in zip(*drawn, strict=True)]

    def _write(self, requests: Sequence[Request], cuts: Sequence[bool], draw: int) -> list[Output]:
        """A rewrite mostly copies, so each pass checks the source's next subwords as a draft.

        A row keeps those up to its first other choice. The rest stay in the cache, hidden.
        """
        encoded = self.encode(requests, cuts)
        cache: dict[str, Any] = {}
        outputs = [
            Output(
                self.ids(each.text),
                self._history(each),
                f"{zlib.crc32(ascii(each.text).encode())}/{draw}",
            )
            for each in requests
        ]
        lexicons = dict(zip(outputs, map(self._lexicon, requests), strict=True))
        menu = Menu.of(lexicons.values(), self.table)
        active, certain = outputs, [self._opening] * len(outputs)
        is_kept = torch.zeros(len(outputs), 0, dtype=torch.bool, device=self.device)
        while active:
            size, known = min(_LONGEST_DRAFT, _VERIFIED // len(active)), len(certain[0])
            fed = [first + each.draft(size) for first, each in zip(certain, active, strict=True)]
            latest = padded(fed, self.device)
            steps = torch.arange(known + size, device=self.device)
            places = is_kept.sum(dim=1, keepdim=True) + steps
            visible = nn.functional.pad(is_kept, (0, len(steps)), value=True)
            result = self.decode(encoded, latest, places, attention_mask=visible, **cache)
            name = next(name for name in _CACHE_NAMES if name in result)
            cache = {name: result[name]}
            states = result.last_hidden_state[:, known - 1 :]
            shares = self.probabilities(encoded, states, latest[:, known - 1 :], menu).cpu()
            shares[..., self._banned] = 0
            counts = [
                self._extend(each, lexicons[each], own, draw)
                for each, own in zip(active, shares, strict=True)
            ]
            taken = steps < known - 1 + torch.tensor(counts, device=self.device)[:, None]
            is_kept = torch.cat([is_kept, taken], dim=1)
            rows = [
                row
                for row, each in enumerate(active)
                if each.written[-1] != self._end and not each.has_run_away
            ]
            if 0 < len(rows) < len(active):
                staying = torch.tensor(rows, device=self.device)
                encoded, is_kept = encoded.rows(staying), is_kept[staying]
                menu = menu._replace(is_own=menu.is_own[staying])
                cache[name].batch_select_indices(staying)
            active = [active[row] for row in rows]
            certain = [(each.written[-1],) for each in active]  # type: ignore
        return outputs

    def _extend(self, output: Output, lexicon: Lexicon, shares: Tensor, draw: int) -> int:
        """Write for as long as the draft was right, and one subword more. Returns how many."""
        before = len(output.written)
        for drafted, step in zip(output.draft(len(shares)), shares, strict=True):
            offered = step * torch.from_numpy(lexicon.allowed())
            token = self._choose(output, offered, draw)
            if lexicon.replaces(drafted, token) and offered[drafted] and offered.max() < _UNSURE:
                token = drafted  # it could not find how to spell a name in lower case
            output.log_probability += float(step[token].log())
            output.write(token, self._folded)
            lexicon.write(token)
            if token != drafted or token == self._end:
                break
        return len(output.written) - before

    def _choose(self, output: Output, shares: Tensor, draw: int) -> int:
        """The likeliest subword, once `strength` has changed the odds of copying.

        Always taking the likeliest would put a habit of six posts in ten into every post. So
        where the choice is between a subword from the history and one other, a lot decides.
        """
        odds, lean = shares.numpy().copy(), DEFAULT_STRENGTH - self.strength
        odds[output.draft(1)[0]] *= torch.e ** (lean * (_KEEPING if lean > 0 else _CHANGING))
        best = int(odds.argmax())
        if odds[best] > (1 - _MINOR) * (total := odds.sum()):
            return best
        lot = Random(f"{output.lot}/{len(output.written)}").random()
        if draw:  # for alternatives, any likely subword will do
            return _drawn((odds >= _MINOR * odds[best]).nonzero()[0].tolist(), odds, lot)
        if not output.habits:
            return best
        # Emoji share their probability among many subwords, so they count as one choice.
        emoji = self._pieces.emoji
        if (own := sorted({*emoji} & {*output.habits})) and odds[emoji].sum() > _MINOR * total:
            if (place := lot * total / odds[emoji].sum()) < 1:
                return _drawn(own, odds, place)
            odds[own] = 0
            best = int(odds.argmax())
        habit = output.habits[int(odds[output.habits].argmax())]
        chance, odds[output.habits] = odds[habit], 0
        other = int(odds.argmax())
        both = chance + odds[other]
        if both < _TWO_WAY * total or min(chance, odds[other]) < _MINOR * both:
            return best
        return habit if lot * both < chance else other

    # Text and subwords

    def _ids_of(self, text: str) -> Ids:
        """With a space in front, the first word is cut as it would be anywhere else."""
        masked = replace_spans(text, find_links(text), _LINK).strip()
        return self._start, *self.spell(f" {masked}")[:_LONGEST], self._end

    def _history(self, request: Request) -> History:
        half = self.settings.history.tokens // 2 + 1
        posts = map(self.ids, request.history)
        return tuple(
            post if len(post) <= 2 * half else post[:half] + post[-half:] for post in posts
        )

    def _lexicon(self, request: Request) -> Lexicon:
        text = replace_spans(request.text, find_links(request.text), " ")
        text = " ".join(dict.fromkeys(f"{text} {spelt_out(text)}".split()))
        forms = [text, text.lower(), text.title(), text.upper()]
        forms += ["#" + "#".join(_LONG_WORD.findall(form)) for form in forms]  # as hashtags
        spellings = [self.ids(request.text), *map(self._ids_of, forms)]
        return Lexicon(self._pieces, spellings, tuple(map(self.ids, request.history)))

    def _can_read(self, text: str) -> bool:
        return len(self.ids(text)) - 2 < _LONGEST and bool(self.profile.tokeniser(text))

    def _text(self, source: str, output: Output) -> str:
        """The output with the source's links put back in order, and with its outer blanks."""
        text = self.subwords.decode(output.written[:-1], clean_up_tokenization_spaces=False)
        links = _masked_parts(source)

        def restored(mark: regex.Match[str]) -> str:
            """A link that stood between blanks must not run into its neighbours."""
            link, (start, end) = next(links, ""), mark.span()
            if link in ("", _LINK):
                return link
            before, _, after = source.partition(link)
            left = " " * bool(text[:start][-1:].strip() and not before[-1:].strip())
            right = " " * bool(text[end:][:1].strip() and not after[:1].strip())
            return left + link + right

        text = _LINK_MARK.sub(restored, text).replace("\ufffd", "")
        text = " ".join([text.strip(), *(link for link in links if link != _LINK)]).strip()
        return source.replace(source.strip(), text, 1) if text else source


def _drawn(tokens: list[int], odds: np.ndarray, lot: float) -> int:
    """One of the tokens, in proportion to its odds. `lot` runs from 0 to 1."""
    return tokens[odds[tokens].cumsum().searchsorted(lot * odds[tokens].sum() * 0.999)]


def _masked_parts(text: str) -> Iterator[str]:
    """What each link mark in a post's subwords stands for: a link, or those very letters."""
    done = 0
    for start, end in [*find_links(text), (len(text), len(text))]:
        yield from _LINK_MARK.findall(text[done:start])
        if start < end:
            yield text[start:end]
        done = end
