"""`mssrnet+`, our own: MSSRNet's network, trained and reranked by a referee in place of critics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from xstyle.corpus.vocabulary import END
from xstyle.layers.padding import in_groups
from xstyle.layers.scripts import Script
from xstyle.settings import Settings
from xstyle.systems.baselines.ngrams import thinned
from xstyle.systems.generator import USUAL_STRENGTH, Draft, Item, Posts, Tokens
from xstyle.systems.lessons import Lessons
from xstyle.systems.method import Losses, Phase, Step
from xstyle.systems.mssrnet.generator import MSSRNetGenerator
from xstyle.systems.mssrnet.method import MSSRNet
from xstyle.systems.mssrnet.referee import WordCounts, content_lost
from xstyle.systems.profile import Profile
from xstyle.systems.shelves import by_style

_COUNTED_TOKENS = 2_500_000  # of each style
_WASTE = 1000  # padded tokens that cost as much as another batch
_MARGIN_RANGE = 8.0  # log-odds that the dial adds from end to end


class RefereedGenerator(MSSRNetGenerator):
    """Writes several rewrites, and returns the one that its referee likes best."""

    reads_strength = True

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        self.counts = WordCounts()

    @torch.no_grad()
    def generate(self, items: Sequence[Item]) -> list[Draft]:
        count = self.settings.referee.candidates
        if self.strength == 0:
            return self._copies(items)
        if not count:
            return super().generate(items)
        pairs = zip(self.candidates(items, count), self._copies(items), strict=True)
        choices = [[*drafts, copy] for drafts, copy in pairs]
        merits = np.split(self.merits(items, choices), np.cumsum(list(map(len, choices)))[:-1])
        return [drafts[own.argmax()] for drafts, own in zip(choices, merits, strict=True)]

    def merits(self, items: Sequence[Item], choices: Sequence[Sequence[Draft]]) -> np.ndarray:
        """Style reached, content kept, fluency, and the model's own belief there and back."""
        own = self.settings.referee
        asked = [item for item, drafts in zip(items, choices, strict=True) for _ in drafts]
        outputs = [draft.script.words for drafts in choices for draft in drafts]
        odds, encode = self._odds_of(outputs, self.styles(asked)), self.profile.vocabulary.encode
        roughness = self.counts.roughness(
            [encode(i.source) for i in asked], [*map(encode, outputs)]
        )
        margin = own.margin + _MARGIN_RANGE * (self.strength - USUAL_STRENGTH)
        weight = own.style_weight * (self.strength / USUAL_STRENGTH) ** 2
        merits = -weight * np.logaddexp(0, margin - odds) - own.fluency_weight * roughness
        merits -= own.content_price * np.array(
            [content_lost(item.source, words) for item, words in zip(asked, outputs, strict=True)]
        )
        merits += own.model_weight * np.array([d.log_probability for ds in choices for d in ds])
        if own.channel_weight:
            styles = np.repeat(self._source_styles(items), list(map(len, choices))).tolist()
            back = list(map(Item, outputs, styles))
            returns = self.log_likelihood(back, [item.source for item in asked])
            merits += own.channel_weight * returns.cpu().numpy()
        return merits

    def odds(self, posts: Posts, styles: Tensor) -> Tensor:
        """The log-odds of each post's target style, by the teacher and by counts."""
        counted = torch.from_numpy(self.counts.likelihoods(_unpadded(posts.tokens))).float()
        share = self.settings.referee.teacher_share
        scores = share * self.teacher(*posts) + (1 - share) * counted.to(self.device)
        rivals = scores.scatter(1, styles[:, None], -torch.inf).logsumexp(dim=1)
        return scores.gather(1, styles[:, None])[:, 0] - rivals

    def _odds_of(self, posts: Sequence[Tokens], styles: Tensor) -> np.ndarray:
        def odds(rows: list[int]) -> Tensor:
            return self.odds(self.posts([posts[row] for row in rows]), styles[rows])

        return in_groups(odds, list(map(len, posts)), _WASTE).cpu().numpy()

    def _source_styles(self, items: Sequence[Item]) -> np.ndarray:
        """A request does not say, so take the likeliest style but the target."""
        scores = self.counts.likelihoods([self.profile.vocabulary.encode(i.source) for i in items])
        scores[np.arange(len(items)), [item.style for item in items]] = -np.inf
        return scores.argmax(axis=1)

    def _copies(self, items: Sequence[Item]) -> list[Draft]:
        scores = self.log_likelihood(items, [item.source for item in items]).tolist()
        scripts = [Script(item.source, tuple(range(len(item.source)))) for item in items]
        return list(map(Draft, scripts, scores))


class MSSRNetPlus(MSSRNet):
    """MSSRNet's teacher and warm start, then self-training with back-translation."""

    generator_class = RefereedGenerator
    later_settings = (*MSSRNet.later_settings, "referee.")
    generator: RefereedGenerator

    def __init__(self, generator: RefereedGenerator, lessons: Lessons, settings: Settings) -> None:
        super().__init__(generator, lessons, settings)
        profile = generator.profile
        shelves, encode = by_style(lessons.posts, profile.styles), profile.vocabulary.encode
        samples = (thinned([p.tokens for p in own], _COUNTED_TOKENS) for own in shelves.values())
        generator.counts.learn([list(map(encode, posts)) for posts in samples])

    def _add_critics(self) -> None:
        """None: the referee takes their place."""

    def phases(self) -> list[Phase]:
        teacher, warm_start, *_ = super().phases()
        steps = self.settings.train.steps * self.settings.referee.updates
        # A reranked check is dear, and the warm start is never the best.
        unchecked = warm_start._replace(trains_generator=False)
        return [teacher, unchecked, Phase("self-training", steps, self.self_training_step)]

    def self_training_step(self, step: Step) -> Losses:
        """Lower the referee's cost of drawn rewrites, and learn to undo the best of them."""
        train, lessons = self.settings.train, self.lessons
        if step.progress == 0:
            self.sampler.drop_anchor()
        posts = self._halved(self._draw(step.chance))
        there = [lessons.outward(post, step.chance) for post in posts]
        found = self.sampler.estimate(there, self.style_loss, self.harm)
        back = lessons.way_back(self.sampler.words(there, found.best), posts)
        cycle = -self.generator.log_likelihood(*back).mean()
        rebuilding = self.self_loss(self._halved(posts), step.chance)
        loss = train.style_weight * found.loss + train.self_weight * rebuilding / 2
        loss += self.settings.referee.back_weight * cycle
        self.learners["generator"].descend(loss, train.rate, step)
        return {"self": rebuilding.item(), "style": found.cost, "cycle": cycle.item()}

    def style_loss(self, rewrites: Posts, styles: Tensor) -> Tensor:
        return torch.nn.functional.softplus(-self.generator.odds(rewrites, styles))

    def harm(self, sources: Tensor, rewrites: Tensor) -> Tensor:
        own, before, after = self.settings.referee, _unpadded(sources), _unpadded(rewrites)
        harms = own.taught_fluency * self.generator.counts.roughness(before, after)
        harms += own.taught_price * np.array(list(map(content_lost, before, after)))
        return torch.from_numpy(harms).float().to(sources.device)


def _unpadded(ids: Tensor) -> list[tuple[int, ...]]:
    return [tuple(row[: row.index(END)]) for row in ids.tolist()]
