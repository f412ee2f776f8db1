"""The settings of MSSRNet, and of our own additions to it."""

from dataclasses import dataclass

from xstyle.settings.ranges import Count, Share


@dataclass(frozen=True, kw_only=True)
class MSSRNetSettings:
    """The `mssrnet.` settings. N_dr and N_adr of Algorithm 1 are `train.*_updates`."""

    sequential: bool = True  # a style vector for each token; else one for each style
    taught: bool = True  # Eqs. 14 to 16
    style_layers: Count = 1  # of the style generator and the teacher
    teacher_steps: int = 600
    teacher_rate: float = 3e-3
    reconstruction_updates: int = 5  # N_rc
    unknown_noise: Share = 0.1  # Eq. 12
    imitation_weight: float = 3.0  # Eq. 14
    polarity_weight: float = 1.0  # Eq. 15
    text_critic_weight: float = 0.03  # Eq. 13
    style_critic_weight: float = 0.004
    penalty: float = 10.0  # on the critics' gradients, as Gulrajani et al. weigh it


@dataclass(frozen=True, kw_only=True)
class RefereeSettings:
    """The `referee.` settings: what `mssrnet+` adds."""

    updates: int = 13  # of self-training, for each of train.steps
    taught_fluency: float = 0.06  # weight of roughness in self-training
    taught_price: float = 0.025  # of content lost, likewise
    back_weight: float = 0.05  # of back-translation
    candidates: int = 16  # that are reranked; 0 takes the beam's best
    teacher_share: Share = 0.9  # of the style's log-odds; the rest comes from counts
    margin: float = 2.0  # log-odds that a rewrite should reach
    style_weight: float = 10.0
    fluency_weight: float = 1.0
    content_price: float = 0.8
    model_weight: float = 0.3  # of log p(rewrite | post)
    channel_weight: float = 0.3  # of log p(post | rewrite)
