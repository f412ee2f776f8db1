"""Find the training posts that would give a held-out post away."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize

REWORDED_COSINE = 0.7
EXCERPT_SHARE = 0.7
_EXCERPT_TRIGRAMS = 4  # fewer is a stock phrase
_CHUNK = 250  # posts compared at once: nearly every pair shares a word, so products are dense
_BLOCK = 50_000  # posts whose trigrams are held at once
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
    blocks = (posts[start : start + _BLOCK] for start in range(0, len(posts), _BLOCK))
    is_excerpted = np.concatenate([_excerpted(block, held_out) for block in blocks])
    return is_equal | _reworded(posts, held_out) | is_excerpted


def _reworded(posts: Sequence[Words], held_out: Sequence[Words]) -> NDArray[np.bool_]:
    ours, theirs = _present(posts, set), _present(held_out, set)
    frequency = np.bincount(ours.indices, minlength=_FEATURES)
    weight = np.log((len(posts) + 1) / (frequency + 0.5)).astype(np.float32)
    ours.data, theirs.data = weight[ours.indices], weight[theirs.indices]
    return _any_pair(normalize(ours, copy=False), normalize(theirs, copy=False), REWORDED_COSINE)


def _excerpted(posts: Sequence[Words], held_out: Sequence[Words]) -> NDArray[np.bool_]:
    ours, theirs = _present(posts, _trigrams), _present(held_out, _trigrams)
    our_sizes, their_sizes = np.diff(ours.indptr), np.diff(theirs.indptr)

    def is_excerpt(shared: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
        shorter = np.minimum(our_sizes[rows], their_sizes[columns])
        return shared >= EXCERPT_SHARE * shorter

    return _any_pair(ours, theirs, _EXCERPT_TRIGRAMS, is_excerpt)


def _trigrams(words: Words) -> set[str]:
    return {" ".join(trigram) for trigram in zip(words, words[1:], words[2:], strict=False)}


def _present(posts: Sequence[Words], features: Callable[[Words], set[str]]) -> sparse.csr_matrix:
    hasher = FeatureHasher(_FEATURES, input_type="string", dtype=np.float32, alternate_sign=False)
    return hasher.transform(features(words) for words in posts)


def _any_pair(
    ours: sparse.csr_matrix,
    theirs: sparse.csr_matrix,
    least: float,
    matches: Callable[[NDArray, NDArray, NDArray], NDArray] | None = None,
) -> NDArray[np.bool_]:
    """Mark our rows whose product with one of theirs reaches `least`, and `matches` if given."""
    found = np.zeros(ours.shape[0], dtype=bool)
    columns = theirs.T.tocsr()
    for start in range(0, ours.shape[0], _CHUNK):
        product = ours[start : start + _CHUNK] @ columns
        high = np.flatnonzero(product.data >= least)
        rows = start + np.searchsorted(product.indptr, high, side="right") - 1
        if matches:
            rows = rows[matches(product.data[high], rows, product.indices[high])]
        found[rows] = True
    return found
