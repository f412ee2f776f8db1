# ruff: noqa: SIM905
"""Made-up posts, of the pieces that are hardest to cut and to put together."""

from hypothesis import strategies as st

from xstyle.text.tokens import Tokeniser

WORDS, JIEBA, SPACES = Tokeniser("words"), Tokeniser("jieba"), Tokeniser("spaces")
LINK = "http://example.org/Ab1"
BITS = [
    *"The I wasn't It’s Sen. iPhone 3 5.5 $7 @Ann @小明 #Tag 今天 天气 很好 [捂脸] 😂".split(),
    *(LINK, "www.example.com", "a@example.com", "com", "www", "#话 题#", " ", " ", " ", "\n"),
    *".,:!?()\"'“”《》，。@#/-$",
]
POSTS = st.lists(st.sampled_from(BITS), max_size=20).map("".join)
TOKENISERS = st.sampled_from([WORDS, JIEBA, SPACES])


def forms(text, tokeniser):
    return [token.form for token in tokeniser.spans(text)]
