"""How a corpus is prepared."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """The `data.` settings. Defaults are the persona paper's (Secs. 3.1 and 5.1)."""

    seed: int = 0  # of the splits and the planted corpus, apart from the training seed
    min_words: int = 3
    max_words: int = 100
    held_out: int = 2000  # posts in dev, and again in test; at most a twentieth of the corpus
    planted_authors: int = 200
    planted_posts: int = 30000
    habits: float = 1.0  # planted corpus: 0 gives every author the platform's usual wording
