"""Which tokens give a post its style, and how many a rewrite changes (MSSRNet, Figure 5)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.style_judge import StyleJudge
from xstyle.metrics.tokenising import Tokens, tokenise_outputs

_MASK = "\0"  # no judge knows it
_SHARE = 0.5  # of the largest fall, from which a token counts


def falls(judge: StyleJudge, post: Tokens, style: int) -> list[float]:
    """How far masking each token lowers the judge's log-odds of `style` against its nearest rival.

    Log-odds, since a sure judge's probability stays at 1 when one of two such tokens goes.
    """
    masked = [(*post[:place], _MASK, *post[place + 1 :]) for place in range(len(post))]
    logits = judge.logits([post, *masked])
    odds = logits[:, style] - np.delete(logits, style, axis=1).max(axis=1)
    return list(odds[0] - odds[1:])


def stylistic_tokens(judge: StyleJudge, post: Tokens, style: int) -> dict[str, float]:
    """The tokens whose fall is at least half the largest, each with its fall."""
    found = falls(judge, post, style)
    bar = _SHARE * max(found, default=0)
    return {token: fall for token, fall in zip(post, found, strict=True) if fall >= bar > 0}


def transferred_shares(evaluator: Evaluator, outputs: Sequence[str]) -> pd.DataFrame:
    """For each test case with stylistic tokens: source, style, tokens, and the share transferred.

    A token is transferred if it is gone, or has lost half of its effect, as by a "not" before it.
    """
    dataset, judge, cases = evaluator.dataset, evaluator.judges.fasttext, evaluator.cases()
    sources = [case.example.text for case in cases]
    rows = []
    for case, output in zip(
        cases, tokenise_outputs(outputs, sources, dataset.tokeniser)[0], strict=True
    ):
        post, style = case.example, dataset.styles.index(case.example.style)
        if before := stylistic_tokens(judge, post.tokens, style):
            after = zip(output, falls(judge, output, style), strict=True)
            kept = {
                word for word, fall in after if word in before and fall >= _SHARE * before[word]
            }
            rows.append((post.text, post.style, tuple(before), 1 - len(kept) / len(before)))
    return pd.DataFrame(rows, columns=["source", "style", "stylistic tokens", "share"])
