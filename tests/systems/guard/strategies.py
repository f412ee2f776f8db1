"""Texts made of the pieces that the guard finds hardest."""

from hypothesis import strategies as st

LINK = "https://example.com/a"
FRAGMENTS = [
    *("not", "Tom", "is", "was", "by", "and", "the", "5", "$", "million", "one", "today", "if"),
    *("'s", "n't", "to", "any", "gave", "off", ".", ",", ":", "?", '"', "(", "\n", "#", "#Big"),
    *(
        "@ann",
        LINK,
        "🙄",
        "😂",
        "不",
        "很",
        "三百",
        "零",
        "万",
        "。",
        "的",
        "٣",
        "²",
        "1.2.3",
        "w/",
    ),
]
texts = st.one_of(
    st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(" ".join),
    st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join),
    st.text(max_size=20),
)
