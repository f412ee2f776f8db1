"""The persona paper (WSDM 2022), in its own order: Secs. 4.3 to 4.6, and Eqs. 1 to 18.

B is the batch, T a post's tokens, M a history's posts, S an output's steps and D the width.

Figure 1 draws the losses of `Persona.generator_step`, and Figure 2 `PersonaGenerator`.
"""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.corpus.examples import Example
from xstyle.layers.decoding import Memory
from xstyle.layers.tensors import Texts
from xstyle.layers.transformer import (
    DecoderLayer,
    Embedding,
    Encoder,
    KeysValues,
    LayerCache,
    MultiHeadAttention,
    Sequences,
    TransformerConfig,
)
from xstyle.settings import Settings
from xstyle.training.generator import Condition, Item, TransformerGenerator
from xstyle.training.method import Losses, Method, Phase, Step, initialise
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

# Sec. 4.3: the dual encoder


class HistoryEncoder(nn.Module):
    """One vector for each earlier post: a BiLSTM's two last states (Eqs. 3 and 4).

    Each direction is half the width, so that Eq. 9 can add the result to a post's vector.
    """

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.forwards, self.backwards = (
            nn.ModuleList(nn.LSTM(width, width // 2, batch_first=True) for _ in range(layers))
            for _ in range(2)
        )

    def states(self, posts: Sequences) -> tuple[Tensor, Tensor]:
        """Each token's forward and backward state: both (N, T, D / 2)."""
        # On a CPU, two one-way LSTMs are several times faster than one over a packed batch.
        lengths = posts.mask.sum(dim=1, keepdim=True)  # (N, 1)
        steps = torch.arange(posts.mask.shape[1], device=lengths.device)
        mirrored = torch.where(posts.mask, lengths - 1 - steps, steps)[..., None]  # (N, T, 1)
        inputs = posts.vectors
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            forward = forwards(inputs)[0]  # Eq. 3
            backward = backwards(inputs.gather(1, mirrored.expand_as(inputs)))[0]  # Eq. 4
            backward = backward.gather(1, mirrored.expand_as(backward))
            inputs = torch.cat([forward, backward], dim=-1)
        return forward, backward

    @staticmethod
    def last_states(forward: Tensor, backward: Tensor, mask: Tensor) -> Tensor:
        rows = torch.arange(len(forward), device=forward.device)
        return torch.cat([forward[rows, mask.sum(dim=1) - 1], backward[:, 0]], dim=-1)  # (N, D)

    def forward(self, posts: Sequences) -> Tensor:
        """z_h, normalised as the post encoder's output is, so that the two are of one scale."""
        last = self.last_states(*self.states(posts), posts.mask)
        return nn.functional.layer_norm(last, last.shape[1:])


class BiAttention(nn.Module):
    """Let the post and the history each attend to the other (Eqs. 5 to 9).

        r = softmax(Q K^T / sqrt(d_k)) V, in several heads                      Eqs. 5, 6 and 7
        v_p = z_p + r_h,  with queries z_p, and keys and values z_h             Eq. 8
        v_h = z_h + r_p,  with queries z_h, and keys and values z_p             Eq. 9

    `MultiHeadAttention` (layers/transformer.py) computes the first line, for the Transformer's own
    layers too. Table 6 switches a direction off, which leaves its side unchanged.
    """

    def __init__(self, width: int, heads: int, *, post_aware: bool, history_aware: bool) -> None:
        super().__init__()
        self.post_aware = MultiHeadAttention(width, heads) if post_aware else None
        self.history_aware = MultiHeadAttention(width, heads) if history_aware else None

    def forward(self, post: Sequences, history: Sequences) -> tuple[Sequences, Sequences]:
        return (
            self._attend(post, history, self.post_aware),  # Eq. 8
            self._attend(history, post, self.history_aware),  # Eq. 9
        )

    @staticmethod
    def _attend(
        own: Sequences, other: Sequences, attention: MultiHeadAttention | None
    ) -> Sequences:
        if attention is None:
            return own
        attended = attention(own.vectors, attention.keys_values(other))  # Eqs. 5, 6 and 7
        return Sequences(own.vectors + attended, own.mask)


# Sec. 4.4: the decoder


class RoutingGate(nn.Module):
    """Mix the two routes, feature by feature (Eqs. 13 and 14).

        alpha = sigmoid(W [o_p; o_h] + b),    o = alpha * o_p + (1 - alpha) * o_h

    Every decoder layer has one. Eq. 14's softmax comes once, after the last layer.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * width, width)

    def forward(self, from_post: Tensor, from_history: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mixture and alpha, the post's share: both (B, S, D)."""
        alpha = self.linear(torch.cat([from_post, from_history], dim=-1)).sigmoid()  # Eq. 13
        return alpha * from_post + (1 - alpha) * from_history, alpha  # Eq. 14


class RoutedLayer(DecoderLayer):
    """A decoder layer with one attention route to the post, and one to the history.

    Unless `gated`, the two are added: Table 5's Persona-C.
    """

    def __init__(self, config: TransformerConfig, *, gated: bool = True) -> None:
        super().__init__(config)
        self.history_route = MultiHeadAttention(config.width, config.heads, config.dropout)
        self.gate = RoutingGate(config.width) if gated else None

    def init_cache(self, post: Sequences, history: Sequences | None) -> LayerCache:
        assert history is not None
        return LayerCache(
            self.post_route.keys_values(post), self.history_route.keys_values(history)
        )

    def attend(self, states: Tensor, post: KeysValues, history: KeysValues | None) -> Tensor:
        previous = self.route_norm(states)  # e_prev: (B, S, D)
        from_post = self.post_route(previous, post)  # Eq. 11
        from_history = self.history_route(previous, history)  # Eq. 12
        if self.gate is None:
            return states + from_post + from_history
        return self.gate(states + from_post, states + from_history)[0]


class PersonaGenerator(TransformerGenerator):
    """Generator(x, s, H): the dual encoder, then the routed decoder.

        p(y | v_p, v_h) = prod_t p(y_t | v_p, v_h, y_<t)    Eq. 10: self.decoder.log_likelihood
        y = argmax p(y' | x, s, H)                          Eq. 1: self.decoder.beam_search

    That decoder is shared with MSSRNet (layers/decoding.py). `history.entry` chooses Table 5's
    variant: "gate" is the full model, "sum" Persona-C, "encoder" Persona-S and "start" Persona-T.
    With `history.posts=0` this is the Style Transformer's generator.
    """

    def __init__(self, profile: Profile, settings: Settings) -> None:
        own, width, heads = settings.history, settings.model.width, settings.model.heads
        is_routed = own.posts > 0 and own.entry in ("gate", "sum")
        routed = partial(RoutedLayer, gated=own.entry == "gate")
        super().__init__(profile, settings, routed if is_routed else DecoderLayer)
        self.style_tokens = nn.Embedding(len(profile.styles), width)
        self.post_encoder = Encoder(self.transformer_config())
        if own.posts:
            self.history_encoder = HistoryEncoder(width, own.layers)
            self.no_history = nn.Parameter(torch.zeros(1, width))
        if is_routed:
            self.bi_attention = BiAttention(
                width, heads, post_aware=own.post_aware, history_aware=own.history_aware
            )

    @property
    def history_posts(self) -> int:
        return self.settings.history.posts

    def histories(self, items: Sequence[Item]) -> Sequences:
        """z_h: one vector for each of an item's earlier posts, (B, M, D)."""
        return self.read_histories(items, self.history_encoder, self.no_history)

    def condition(self, items: Sequence[Item]) -> Condition:
        return Condition(self.styles(items), self.histories(items) if self.history_posts else None)

    def encode(self, source: Texts, condition: Condition) -> Memory:
        history, entry = condition.history, self.settings.history.entry
        leading = self.style_tokens(condition.styles)[:, None]  # (B, 1, D)
        if history is not None and entry == "encoder":
            leading = torch.cat([leading, history.mean()[:, None]], dim=1)
        post = self.post_encoder(self.embedding.sequences(source), leading)  # Eq. 2: z_p
        if history is None or entry == "encoder":
            return Memory(post)
        if entry == "start":
            return Memory(post, start=history.mean())
        return Memory(*self.bi_attention(post, history))  # v_p and v_h


# Sec. 4.5: the classifier

FAKE = 0  # the class of transfers. Style s is class 1 + s


class DiscriminatorOutput(NamedTuple):
    """Log-probabilities (B,) about texts that are each said to be in some style."""

    real: Tensor  # it is a real post, in that style
    fake: Tensor


class Discriminator(nn.Module):
    """The paper's classifier: is this a post of style 1, ..., K, or a transfer?

    It reads its output at a leading <cls> token (Sec. 5.1). The Style Transformer also has a
    `conditional` kind, which is told the style. All classes but FAKE then mean yes.
    """

    def __init__(
        self, words: int, styles: int, config: TransformerConfig, *, conditional: bool = False
    ) -> None:
        super().__init__()
        self.embedding = Embedding(words, config.width)
        self.cls = nn.Embedding(styles, config.width)  # the paper's kind reads only the first
        self.encoder = Encoder(config)
        self.output = nn.Linear(config.width, 1 + styles)
        self.conditional = conditional

    def forward(self, texts: Texts, styles: Tensor) -> DiscriminatorOutput:
        cls = self.cls(styles * self.conditional)[:, None]  # (B, 1, D)
        states = self.encoder(self.embedding.sequences(texts), cls).vectors
        classes = self.output(states[:, 0]).log_softmax(dim=-1)  # (B, 1 + K)
        if self.conditional:
            return DiscriminatorOutput(classes[:, FAKE + 1 :].logsumexp(dim=1), classes[:, FAKE])
        return DiscriminatorOutput(classes.gather(1, 1 + styles[:, None])[:, 0], classes[:, FAKE])


# Sec. 4.6: the learning algorithm


class Batch(NamedTuple):
    """Posts x, and the two conditions under which they are rewritten."""

    posts: Tensor  # ids (B, T)
    own: Condition  # s and H: their platform, and their author's history there
    other: Condition  # the same on another platform: the paper's s and H with a hat


class Persona(Method):
    """Pre-train by reconstruction, then train the classifier and the generator in turn.

    The paper prints Eqs. 15 to 18 without the logarithm that its text describes.
    """

    generator_class = PersonaGenerator
    generator: PersonaGenerator
    later_settings = (
        *("train.critic_", "train.steps", "train.rate", "train.generator_updates", "train.adapt_"),
        *("train.self_weight", "train.cycle_weight", "train.style_weight", "train.discriminator"),
    )

    def __init__(
        self, generator: PersonaGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings)
        profile = generator.profile
        self.discriminator = Discriminator(
            len(profile.vocabulary),
            len(profile.styles),
            generator.transformer_config(settings.model.critic_layers),
            conditional=settings.train.discriminator == "conditional",
        ).to(generator.device)
        self.discriminator_optimiser = self.add_optimiser("discriminator", self.discriminator)
        initialise(generator, training_set, self.discriminator.embedding)

    def classifier_loss(self, batch: Batch) -> Tensor:
        """Eq. 15. A post and its reconstruction are of their style, and a transfer of class 0."""
        posts, own, other = Texts.of(batch.posts), batch.own, batch.other
        with torch.no_grad():
            reconstructions = self.generator.soft_rewrite(posts, own)
            transfers = self.generator.soft_rewrite(posts, other)
        log_probabilities = [
            *self.real_post_scores(posts, own.styles, other.styles),
            self.discriminator(reconstructions, own.styles).real,
            self.discriminator(transfers, other.styles).fake,
        ]
        return -torch.cat(log_probabilities).mean()

    def real_post_scores(self, posts: Texts, styles: Tensor, others: Tensor) -> list[Tensor]:
        """log p of the right class. To the conditional kind, a post under a wrong style is fake."""
        scores = [self.discriminator(posts, styles).real]
        if self.discriminator.conditional:
            scores.append(self.discriminator(posts, others).fake)
        return scores

    def self_loss(self, posts: Tensor, own: Condition) -> Tensor:
        """Eq. 16: -log p(x | x, s, H), under teacher forcing. `aids.noise` corrupts the input."""
        source = Texts.of(self.training_set.word_noise(posts))
        memory = self.generator.encode(source, own)
        return -self.generator.decoder.log_likelihood(memory, source, posts).mean()

    def style_loss(self, transfers: Texts, batch: Batch) -> Tensor:
        """Eq. 17: the classifier should take a transfer for a real post of the other platform."""
        return -self.discriminator(transfers, batch.other.styles).real.mean()

    def cycle_loss(self, transfers: Texts, batch: Batch) -> Tensor:
        """Eq. 18: -log p(x | transfer, s, H). There is no teacher forcing (Sec. 5.1)."""
        memory = self.generator.encode(transfers, batch.own)
        scores = self.generator.decoder.free_running_log_likelihood(memory, transfers, batch.posts)
        return -scores.mean()

    def phases(self) -> list[Phase]:
        train = self.settings.train
        return [
            Phase("warm start", train.warm_steps, self.warm_step, may_be_chosen=False),
            Phase("discriminator", train.critic_steps, self.real_posts_step, validates=False),
            Phase("adversarial", train.steps, self.adversarial_round),
        ]

    def warm_step(self, step: Step) -> Losses:
        """Pre-train the generator on Eq. 16 alone."""
        posts = self._draw(step.rng)
        own = self.generator.condition([self.training_set.in_own_style(post) for post in posts])
        loss = self.self_loss(self.generator.ids_of(posts), own)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(self.settings.train.warm_rate, step.progress)
        return {"self": loss.item()}

    def real_posts_step(self, step: Step) -> Losses:
        """Pre-train the classifier on Eq. 15 with real posts alone, which needs no generator."""
        data, posts = self.training_set, self._draw(step.rng)
        styles = torch.tensor(data.own_styles(posts), device=self.generator.device)
        others = self.generator.styles([data.in_other_style(post, step.rng) for post in posts])
        texts = Texts.of(self.generator.ids_of(posts))
        loss = -torch.cat(self.real_post_scores(texts, styles, others)).mean()
        self.discriminator_optimiser.zero_grad()
        loss.backward()
        self.discriminator_optimiser.step(self.settings.train.critic_rate, step.progress)
        return {"discriminator": loss.item()}

    def adversarial_round(self, step: Step) -> Losses:
        """N_Classifier steps of the classifier, then N_Generator steps of the generator."""
        train = self.settings.train
        losses: Losses = {}
        for _ in range(train.critic_updates):
            losses |= self.classifier_step(step)
        for _ in range(train.generator_updates):
            losses |= self.generator_step(step)
        return losses

    def classifier_step(self, step: Step) -> Losses:
        """Update the classifier on Eq. 15."""
        with torch.no_grad():
            batch = self.batch(step.rng)
        loss = self.classifier_loss(batch)
        self.discriminator_optimiser.zero_grad()
        loss.backward()
        self.discriminator_optimiser.step(self.settings.train.critic_rate, step.progress)
        return {"discriminator": loss.item()}

    def generator_step(self, step: Step) -> Losses:
        """Update the generator on the weighted sum of Eqs. 16 to 18."""
        train, batch = self.settings.train, self.batch(step.rng)
        transfers = self.generator.soft_rewrite(Texts.of(batch.posts), batch.other)
        reconstruction = self.self_loss(batch.posts, batch.own)
        style = self.style_loss(transfers, batch)
        cycle = self.cycle_loss(transfers, batch)
        loss = train.self_weight * reconstruction + train.style_weight * style
        loss = loss + train.cycle_weight * cycle
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(train.rate, step.progress)
        return {"self": reconstruction.item(), "style": style.item(), "cycle": cycle.item()}

    def batch(self, rng: Random) -> Batch:
        posts, condition = self._draw(rng), self.generator.condition
        own = [self.training_set.in_own_style(post) for post in posts]
        other = [self.training_set.in_other_style(post, rng) for post in posts]
        return Batch(self.generator.ids_of(posts), condition(own), condition(other))

    def _draw(self, rng: Random) -> list[Example]:
        return self.training_set.draw_bucket(self.settings.train.batch, rng)
