"""How far raters agree."""

import pandas as pd

ASPECTS = ("style", "content", "fluency")  # what raters are asked about


def krippendorff_alpha(ratings: pd.Series, items: pd.Series) -> float | None:
    """Alpha for interval data: 1 is full agreement, and 0 is what chance gives.

    None where no item has two ratings, or all ratings are equal.
    """
    shared = ratings[ratings.groupby(items).transform("count") > 1].dropna()
    if shared.nunique() < 2:
        return None
    by_item = shared.groupby(items)
    within = (by_item.var() * by_item.count()).sum() / len(shared)
    return float(1 - within / shared.var())
