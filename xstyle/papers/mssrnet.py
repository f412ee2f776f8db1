"""MSSRNet (Yang, Zhao and Liu, KDD 2023), in its own order: Secs. 3.1 to 3.4, and Eqs. 1 to 16.

B is the batch, T a text's tokens, D the width and K the number of styles.

Where the authors' released code contradicts the paper, we follow the paper. That code has 12 layers
of width 512, rounds of 25, 5 and 1 steps, Eq. 14 summed over features, sigmoids on the critics, and
a free-running reconstruction loss. The text critic's gradient penalty is over embeddings, so it
does not bound that critic's word vectors.

Preset `paper` has Yelp's schedule on every corpus. The paper uses batches of 64 on IMDb, and
320,000 batches of 50 on four styles.
"""

from collections import defaultdict
from collections.abc import Callable
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from xstyle.corpus.examples import END, UNKNOWN
from xstyle.layers.decoding import Memory
from xstyle.layers.tensors import Texts
from xstyle.layers.transformer import Embedding, Encoder, Sequences, TransformerConfig
from xstyle.settings import Settings
from xstyle.training.generator import Condition, TransformerGenerator
from xstyle.training.method import Losses, Method, Phase, Step, initialise
from xstyle.training.profile import Profile
from xstyle.training.training_set import TrainingSet

_PENALTY_WEIGHT = 10.0  # on the critics' gradients, as in Gulrajani et al. (2017)


# Sec. 3.1: the style generator, the content encoder and the decoder


class StyleGenerator(nn.Module):
    """A style vector for each token (Eq. 1).

        h_s, h_1, ..., h_n = Enc([Emb_s(s_y); Emb(X)]),    S_y = h_1, ..., h_n

    Unless `sequential`, every token gets the style's one vector: the paper's first ablation.
    """

    def __init__(self, styles: int, config: TransformerConfig, *, sequential: bool) -> None:
        super().__init__()
        self.style_tokens = nn.Embedding(styles, config.width)
        self.encoder = Encoder(config) if sequential else None

    def forward(self, source: Sequences, styles: Tensor) -> Sequences:
        token = self.style_tokens(styles)[:, None]  # (B, 1, D)
        if self.encoder is None:
            return Sequences(token.expand_as(source.vectors), source.mask)
        return Sequences(self.encoder(source, token).vectors[:, 1:], source.mask)  # (B, T, D)


class Fusion(nn.Module):
    """Join each token's content and style (Eq. 3): H = W_c C + W_s S_y."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.content = nn.Linear(width, width, bias=False)
        self.style = nn.Linear(width, width, bias=False)

    def forward(self, content: Sequences, style: Sequences) -> Sequences:
        return Sequences(self.content(content.vectors) + self.style(style.vectors), content.mask)


class MSSRNetGenerator(TransformerGenerator):
    """f(X, s_y). The decoder reads H, and never the style's label itself.

        y_1, ..., y_m = Dec(H)    Eq. 4: self.decoder, in layers/decoding.py
        Emb(Y) = Y W_e            Eq. 5: Embedding, in layers/transformer.py

    In Eq. 5, Y holds a distribution for each word, so gradients pass through it. The teacher takes
    no part in rewriting. It is saved here so that its vectors can be studied.
    """

    def __init__(self, profile: Profile, settings: Settings) -> None:
        super().__init__(profile, settings)
        own, styles = settings.mssrnet, len(profile.styles)
        config = self.transformer_config(own.style_layers)
        self.style_generator = StyleGenerator(styles, config, sequential=own.sequential)
        self.content_encoder = Encoder(self.transformer_config())
        self.fusion = Fusion(settings.model.width)
        self.teacher = PooledTransformer(len(profile.vocabulary), styles, config)

    def encode(self, source: Texts, condition: Condition) -> Memory:
        embedded = self.embedding.sequences(source)
        style = self.style_generator(embedded, condition.styles)  # Eq. 1
        content = self.content_encoder(embedded)  # Eq. 2
        return Memory(self.fusion(content, style))  # Eq. 3


# Sec. 3.2: the teacher


class AttentionPooling(nn.Module):
    """A weighted mean of a sequence's vectors (Eq. 7). Padding weighs nothing.

    v = sum_i softmax_i(v_1 . s_i) s_i
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(width))  # v_1; it starts as the plain mean

    def weights(self, tokens: Sequences) -> Tensor:
        scores = tokens.vectors @ self.query  # (B, T)
        return scores.masked_fill(~tokens.mask, -torch.inf).softmax(dim=1)

    def forward(self, tokens: Sequences) -> Tensor:
        return (self.weights(tokens)[..., None] * tokens.vectors).sum(dim=1)  # (B, D)


class PooledTransformer(nn.Module):
    """Encode, pool, and give one score for each style.

    With a softmax on the scores it is the teacher (Eqs. 6 to 8), and without one the text
    critic (Eq. 11).
    """

    def __init__(self, words: int, styles: int, config: TransformerConfig) -> None:
        super().__init__()
        self.embedding = Embedding(words, config.width)
        self.encoder = Encoder(config)
        self.pooling = AttentionPooling(config.width)
        self.output = nn.Linear(config.width, styles)

    def states(self, texts: Texts) -> Sequences:
        return self.encoder(self.embedding.sequences(texts))  # Eqs. 5 and 6: (B, T, D)

    def head(self, states: Sequences) -> Tensor:
        return self.output(self.pooling(states))  # Eq. 8, before its softmax: (B, K)

    def forward(self, texts: Texts) -> Tensor:
        return self.head(self.states(texts))


# Sec. 3.3: the two discriminators, which a Wasserstein GAN calls critics


class StyleCritic(nn.Module):
    """Score a sequence of style vectors for each style (Eqs. 9 and 10).

    d = W Avg(MLP(S)) + b
    """

    def __init__(self, width: int, styles: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.pooling = AttentionPooling(width)
        self.output = nn.Linear(width, styles)

    def forward(self, styles: Sequences) -> Tensor:
        pooled = self.pooling(Sequences(self.mlp(styles.vectors), styles.mask))  # Eq. 9
        return self.output(pooled)  # Eq. 10: (B, K)


class Critics(nn.Module):
    """One critic reads style vectors, and the other reads text."""

    def __init__(self, words: int, styles: int, config: TransformerConfig) -> None:
        super().__init__()
        self.style = StyleCritic(config.width, styles)
        self.text = PooledTransformer(words, styles, config)  # Eq. 11


# Sec. 3.4: training


class CriticTerms(NamedTuple):
    """The two terms of a critic's objective: it maximises the gap and minimises the penalty."""

    gap: Tensor  # mean D(real) - mean D(fake)
    penalty: Tensor


def select_style(scores: Tensor, styles: Tensor) -> Tensor:
    """A critic has one output for each style, (B, K). The label picks one: (B,)."""
    return scores.gather(1, styles[:, None])[:, 0]


def wasserstein_terms(
    critic: Callable[[Sequences], Tensor], real: Sequences, fake: Sequences, styles: Tensor
) -> CriticTerms:
    """Eq. 13, and the gradient penalty that it leaves out (Gulrajani et al., 2017).

    The penalty is (|grad D| - 1)^2 for each token, at a random point between real and fake.
    """
    length = max(real.mask.shape[1], fake.mask.shape[1])
    real, fake = real.padded_to(length), fake.padded_to(length)
    share = torch.rand_like(real.vectors[:, :1, :1])
    between = torch.lerp(real.vectors, fake.vectors, share).detach().requires_grad_()
    mask = real.mask | fake.mask
    score = select_style(critic(Sequences(between, mask)), styles)
    (gradients,) = torch.autograd.grad(score.sum(), between, create_graph=True)
    penalty = (gradients[mask].norm(dim=1) - 1).square().mean()
    gap = select_style(critic(real), styles).mean() - select_style(critic(fake), styles).mean()
    return CriticTerms(gap, penalty)


class Batch(NamedTuple):
    """Texts X, their styles s_x, and a target s_y for each that is another style."""

    posts: Tensor  # ids (B, T)
    styles: Tensor  # (B,)
    targets: Tensor  # (B,)
    real_targets: Tensor  # ids (B, T'): a real text in each target style


class MSSRNet(Method):
    """Train the teacher, warm the generator up, then take rounds of Algorithm 1."""

    generator_class = MSSRNetGenerator
    generator: MSSRNetGenerator
    warm_phases = 2
    later_settings = (
        *("train.critic_", "train.steps", "train.rate", "train.generator_updates", "train.adapt_"),
        *("train.self_weight", "train.style_weight", "train.cycle_weight"),
        *("mssrnet.reconstruction_updates", "mssrnet.polarity_weight"),
        *("mssrnet.text_critic_weight", "mssrnet.style_critic_weight"),
    )

    def __init__(
        self, generator: MSSRNetGenerator, training_set: TrainingSet, settings: Settings
    ) -> None:
        super().__init__(generator, training_set, settings, frozen=generator.teacher)
        self.teacher, profile = generator.teacher, generator.profile
        self.critics = Critics(
            len(profile.vocabulary),
            len(profile.styles),
            generator.transformer_config(settings.model.critic_layers),
        ).to(generator.device)
        self.teacher_optimiser = self.add_optimiser("teacher", self.teacher)
        self.critics_optimiser = self.add_optimiser("critics", self.critics)
        initialise(generator, training_set, self.teacher.embedding, self.critics.text.embedding)

    def self_loss(self, batch: Batch) -> Tensor:
        """Eq. 12: -log p(X | X', s_x), where X' has <unk> for some words, and `aids.noise`."""
        noisy = self.training_set.word_noise(batch.posts)
        is_hidden = torch.rand_like(noisy, dtype=torch.float) < self.settings.mssrnet.unknown_noise
        source = Texts.of(noisy.masked_fill(is_hidden & (noisy > END), UNKNOWN))
        memory = self.generator.encode(source, Condition(batch.styles))
        return -self.generator.decoder.log_likelihood(memory, source, batch.posts).mean()

    def critic_terms(self, batch: Batch) -> tuple[CriticTerms, CriticTerms]:
        """Eq. 13 for the critics: the teacher's vectors and real texts, against the generator's."""
        with torch.no_grad():
            real_vectors = self.teacher_vectors(batch)
            fake_vectors = self.style_vectors(batch, batch.styles)
            transfers = self.transfers(batch)
        text = self.critics.text
        real = text.embedding.sequences(Texts.of(batch.real_targets))
        fake = text.embedding.sequences(transfers)

        def text_critic(embedded: Sequences) -> Tensor:
            return text.head(text.encoder(embedded))  # the penalty needs vectors, not words

        return (
            wasserstein_terms(self.critics.style, real_vectors, fake_vectors, batch.styles),
            wasserstein_terms(text_critic, real, fake, batch.targets),
        )

    def style_critic_loss(self, batch: Batch) -> Tensor:
        """Eq. 13 for the style generator, L_adv(phi): raise the style critic's score of S_y."""
        scores = self.critics.style(self.style_vectors(batch, batch.targets))
        return -select_style(scores, batch.targets).mean()

    def text_critic_loss(self, transfers: Texts, batch: Batch) -> Tensor:
        """Eq. 13 for the whole model, L_adv(theta): raise the text critic's score of Y."""
        return -select_style(self.critics.text(transfers), batch.targets).mean()

    def imitation_loss(self, batch: Batch) -> Tensor:
        """Eq. 14: in a text's own style, the style generator should give the teacher's vectors."""
        student, teacher = self.style_vectors(batch, batch.styles), self.teacher_vectors(batch)
        return mse_loss(student.vectors[student.mask], teacher.vectors[student.mask])

    def style_polarity_loss(self, batch: Batch) -> Tensor:
        """Eq. 15: the teacher's head should read the style asked for, own or other, from S_y."""
        own, other = (
            cross_entropy(self.teacher.head(self.style_vectors(batch, styles)), styles)
            for styles in (batch.styles, batch.targets)
        )
        return (own + other) / 2

    def text_polarity_loss(self, transfers: Texts, batch: Batch) -> Tensor:
        """Eq. 16: the teacher should give each transfer its target style."""
        return cross_entropy(self.teacher.eval()(transfers), batch.targets)

    def transfers(self, batch: Batch) -> Texts:
        """Y = f(X, s_y), as a distribution for each word."""
        return self.generator.soft_rewrite(Texts.of(batch.posts), Condition(batch.targets))

    def style_vectors(self, batch: Batch, styles: Tensor) -> Sequences:
        """S_y, by Eq. 1."""
        embedded = self.generator.embedding.sequences(Texts.of(batch.posts))
        return self.generator.style_generator(embedded, styles)

    @torch.no_grad()
    def teacher_vectors(self, batch: Batch) -> Sequences:
        """S_x, by Eq. 6. For a model with one vector for all tokens, the teacher's pooled one."""
        states = self.teacher.eval().states(Texts.of(batch.posts))
        if self.settings.mssrnet.sequential:
            return states
        pooled = self.teacher.pooling(states)[:, None]
        return Sequences(pooled.expand_as(states.vectors), states.mask)

    # Algorithm 1

    def phases(self) -> list[Phase]:
        train, own = self.settings.train, self.settings.mssrnet
        critic_steps = train.critic_steps if self._has_critics else 0
        return [
            Phase("teacher", own.teacher_steps, self.teacher_step, validates=False),
            Phase("warm start", train.warm_steps, self.warm_step, may_be_chosen=False),
            Phase("critics", critic_steps, self.critic_step, validates=False),
            Phase("adversarial", train.steps, self.adversarial_round),
        ]

    def teacher_step(self, step: Step) -> Losses:
        """Line 2. The teacher is an ordinary style classifier, trained first and then frozen."""
        batch = self.batch(step.rng)
        loss = cross_entropy(self.teacher.train()(Texts.of(batch.posts)), batch.styles)
        self.teacher_optimiser.zero_grad()
        loss.backward()
        self.teacher_optimiser.step(self.settings.mssrnet.teacher_rate, step.progress)
        return {"teacher": loss.item()}

    def warm_step(self, step: Step) -> Losses:
        """Eqs. 12 and 14 alone, as the authors' code does before the first round."""
        own, batch = self.settings.mssrnet, self.batch(step.rng)
        losses = {"self": (1.0, self.self_loss(batch))}
        if own.taught:
            losses["imitation"] = own.imitation_weight, self.imitation_loss(batch)
        return self._update_generator(losses, self.settings.train.warm_rate, step)

    def adversarial_round(self, step: Step) -> Losses:
        """Lines 4 to 14: N_rc, N_dr and N_adr steps of the three kinds."""
        train = self.settings.train
        updates = [self.reconstruction_step] * self.settings.mssrnet.reconstruction_updates
        if self._has_critics:
            updates += [self.critic_step] * train.critic_updates
            updates += [self.adversarial_step] * train.generator_updates
        losses = defaultdict(list)
        for update in updates:
            for name, value in update(step).items():
                losses[name].append(value)
        return {name: fmean(values) for name, values in losses.items()}

    def reconstruction_step(self, step: Step) -> Losses:
        """Line 5: Eq. 12 and, from the teacher, Eqs. 14 to 16."""
        own, train, batch = self.settings.mssrnet, self.settings.train, self.batch(step.rng)
        losses = {"self": (train.self_weight, self.self_loss(batch))}
        if own.taught:
            transfers = self.transfers(batch)
            losses |= {
                "imitation": (own.imitation_weight, self.imitation_loss(batch)),
                "style polarity": (own.polarity_weight, self.style_polarity_loss(batch)),
                "text polarity": (train.style_weight, self.text_polarity_loss(transfers, batch)),
            }
        return self._update_generator(losses, train.rate, step)

    def critic_step(self, step: Step) -> Losses:
        """Line 8: update both critics on Eq. 13."""
        style, text = self.critic_terms(self.batch(step.rng))
        loss = _PENALTY_WEIGHT * (style.penalty + text.penalty) - style.gap - text.gap
        self.critics_optimiser.zero_grad()
        loss.backward()
        self.critics_optimiser.step(self.settings.train.critic_rate, step.progress)
        return {"style gap": style.gap.item(), "text gap": text.gap.item()}

    def adversarial_step(self, step: Step) -> Losses:
        """Lines 11 to 13: update the generator on Eq. 13."""
        own, batch = self.settings.mssrnet, self.batch(step.rng)
        transfers = self.transfers(batch)
        losses = {
            "style critic": (own.style_critic_weight, self.style_critic_loss(batch)),
            "text critic": (own.text_critic_weight, self.text_critic_loss(transfers, batch)),
        }
        self._update_generator(losses, self.settings.train.rate, step)
        return {}

    def batch(self, rng: Random) -> Batch:
        data, generator = self.training_set, self.generator
        posts = data.draw_bucket(self.settings.train.batch, rng)
        items = [data.in_other_style(post, rng) for post in posts]
        styles = torch.tensor(data.own_styles(posts), device=generator.device)
        real_targets = generator.ids_of(data.real_targets(items, posts, rng))
        return Batch(generator.ids_of(posts), styles, generator.styles(items), real_targets)

    @property
    def _has_critics(self) -> bool:
        own = self.settings.mssrnet
        return bool(own.text_critic_weight or own.style_critic_weight)

    def _update_generator(
        self, losses: dict[str, tuple[float, Tensor]], rate: float, step: Step
    ) -> Losses:
        """One step on the weighted sum of the losses, each given as (weight, loss)."""
        total = torch.stack([weight * loss for weight, loss in losses.values()]).sum()
        self.optimiser.zero_grad()
        total.backward()
        self.optimiser.step(rate, step.progress)
        return {name: loss.item() for name, (_, loss) in losses.items()}
