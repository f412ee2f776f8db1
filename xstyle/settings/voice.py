"""The settings of our own additions to the persona model."""

from dataclasses import dataclass

from xstyle.settings.ranges import Share


@dataclass(frozen=True, kw_only=True)
class VoiceSettings:
    """The `voice.` settings: what `persona+` adds. 0 or false turns an idea off."""

    counts: Share = 0.95  # of each step's probability; the network has the rest
    profiles: bool = True  # remember the training authors' wording, and recognise their histories
    editor: bool = True  # choose among edits; without it the network's rewrite stands
    cross_posts: bool = True  # learn edits, and what they gain, from posts found on two platforms
    drafts: bool = True  # offer the network's edits
    cuts: bool = True  # offer to keep only the first sentences
    pointers: bool = True  # offer a phrase that leads to the post's link
    signatures: bool = True  # offer the history's usual hashtag, sign-off and opening label
    # An edit's worth is counted in n-grams shared with the author's own cross-post.
    style_weight: float = 7.0  # of log p(target style | wording)
    length_weight: float = 3.0  # of log p(target style | length)
    weight: float = 0.3  # of log p(wording | voice) / p(wording)
    price: float = 0.15  # of any edit
