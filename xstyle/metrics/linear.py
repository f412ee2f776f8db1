"""Logistic regression on bags of numbered features."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits


def fit_linear(
    rows: Sequence[Sequence[int]], labels: Sequence[int], size: int, *, intercept: bool = False
) -> NDArray[np.float32]:
    """Weights of shape (features, classes), for rows scaled by the root of their length.

    An intercept is a further, last row.
    """
    lengths = np.array([len(row) for row in rows])
    columns = np.fromiter(chain.from_iterable(rows), dtype=np.int32)
    values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)
    bags = csr_matrix((values, columns, np.append(0, lengths.cumsum())), shape=(len(rows), size))
    model = LogisticRegression(
        C=4, fit_intercept=intercept, class_weight="balanced", solver="newton-cg", tol=1e-5
    )
    with threadpool_limits(1):  # sums in a fixed order
        weights = model.fit(bags, labels).coef_
    if intercept:
        weights = np.column_stack([weights, model.intercept_])
    if len(weights) == 1:  # two classes share one vector
        weights = np.concatenate([-weights, weights]) / 2
    return weights.T.astype(np.float32)
