"""What a new experiment may ask for. A stored model is not held to these: it has been trained."""

from xstyle.errors import InputError
from xstyle.settings import Settings

_WIDTH, _DEPTH = 4096, 64
_MOST = {
    **dict.fromkeys(("model.width", "baseline.state", "baseline.embedding"), _WIDTH),
    **dict.fromkeys(("rival.dgst_state", "rival.filters", "baseline.filters"), _WIDTH),
    **dict.fromkeys(("model.layers", "model.decoder_layers", "model.critic_layers"), _DEPTH),
    **dict.fromkeys(("history.layers", "mssrnet.style_layers"), _DEPTH),
    **dict.fromkeys(("model.beam", "plus.rank"), 256),
    **dict.fromkeys(("train.critic_updates", "train.generator_updates"), 10**4),
    **dict.fromkeys(("mssrnet.reconstruction_updates", "baseline.budget"), 10**4),
    **dict.fromkeys(("train.batch", "aids.author_run", "history.tokens"), 8192),
    **dict.fromkeys(("train.checks", "eval.resamples"), 10**5),
    **dict.fromkeys(("threads", "rival.tokens", "baseline.shuffle", "prompted.parallel"), 1024),
    "model.feed_forward": 8 * _WIDTH,
    "baseline.code": 64,
    "prompted.temperature": 2,
    "prompted.timeout": 86400,
    "data.seed": 2**32 - 1,
    "data.planted_posts": 10**7,
}
_MOST_OF_KIND = {int: 10**9, float: 1e36}  # a larger rate or weight overflows 32 bits at once
_MOST_WEIGHTS = 10**9  # 16 GB, with their gradients and Adam's state


def check_limits(settings: Settings) -> Settings:
    """Refuse what no machine could compute, and settings that contradict each other."""
    flat, data, model = settings.checked().flat(), settings.data, settings.model
    for name, value in flat.items():
        if (most := _MOST.get(name, _MOST_OF_KIND.get(type(value)))) and value > most:
            raise InputError(f"{name}={value}: choose {most:,} or less")
    if data.min_words > data.max_words:
        raise InputError(
            f"data.min_words={data.min_words} is above data.max_words={data.max_words}, so no post "
            "would be kept: lower the first, or raise the second"
        )
    depths = {
        "model.layers": model.layers,
        "model.decoder_layers": model.decoder_layers or model.layers,
        "model.critic_layers": model.critic_layers,
        "history.layers": settings.history.layers,
        "mssrnet.style_layers": settings.mssrnet.style_layers,
    }
    weights = sum(depths.values()) * model.width * (4 * model.width + 2 * model.feed_forward)
    if weights > _MOST_WEIGHTS:
        deepest = max(depths, key=depths.__getitem__)
        raise InputError(
            f"model.width={model.width}, model.feed_forward={model.feed_forward} and "
            f"{deepest}={depths[deepest]} make over a billion weights: lower one of them"
        )
    return settings
