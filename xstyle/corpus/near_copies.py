"""Find the training posts that would give a held-out post away."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize

REWORDED_COSINE = 0.7
EXCERPT_SHARE = 0.7
_CHUNK = 2000
_FEATURES = 2**22

Words = Sequence[str]


def near_copies(posts: Sequence[Words], held_out: Sequence[Words]) -> NDArray[np.bool_]:
    """Mark each post that equals, rewords or shares an excerpt with a held-out post.

    Rewording is a TF-IDF cosine over words. An excerpt is a share of the shorter
    post's word trigrams, which catches a tweet cut from a much longer post.
    """
    if not posts or not held_out:
        return np.zeros(len(posts), dtype=bool)
    exact = {tuple(words) for words in held_out}
    is_equal = np.array([tuple(words) in exact for words in posts])
    return is_equal | _reworded(posts, held_out) | _excerpted(posts, held_out)


def _reworded(posts: Sequence[Words], held_out: Sequence[Words]) -> NDArray[np.bool_]:
    ours, theirs = _present(posts, set), _present(held_out, set)
    frequency = np.bincount(ours.indices, minlength=_FEATURES)
    weight = np.log((len(posts) + 1) / (frequency + 0.5)).astype(np.float32)
    ours.data, theirs.data = weight[ours.indices], weight[theirs.indices]
    return _any_pair(
        normalize(ours), normalize(theirs), lambda cosine, _, __: cosine >= REWORDED_COSINE
    )


def _excerpted(posts: Sequence[Words], held_out: Sequence[Words]) -> NDArray[np.bool_]:
    ours, theirs = _present(posts, _trigrams), _present(held_out, _trigrams)
    our_sizes, their_sizes = np.diff(ours.indptr), np.diff(theirs.indptr)

    def is_excerpt(shared: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
        shorter = np.minimum(our_sizes[rows], their_sizes[columns])
        return (shared >= 4) & (shared >= EXCERPT_SHARE * shorter)  # fewer is a stock phrase

    return _any_pair(ours, theirs, is_excerpt)


def _trigrams(words: Words) -> set[str]:
    return {" ".join(trigram) for trigram in zip(words, words[1:], words[2:], strict=False)}


def _present(posts: Sequence[Words], features: Callable[[Words], set[str]]) -> sparse.csr_matrix:
    hasher = FeatureHasher(_FEATURES, input_type="string", dtype=np.float32, alternate_sign=False)
    return hasher.transform(features(words) for words in posts)


def _any_pair(
    ours: sparse.csr_matrix,
    theirs: sparse.csr_matrix,
    matches: Callable[[NDArray, NDArray, NDArray], NDArray],
) -> NDArray[np.bool_]:
    found = np.zeros(ours.shape[0], dtype=bool)
    columns = theirs.T.tocsr()
    for start in range(0, ours.shape[0], _CHUNK):
        product = (ours[start : start + _CHUNK] @ columns).tocoo()
        rows = product.row + start
        found[rows[matches(product.data, rows, product.col)]] = True
    return found
