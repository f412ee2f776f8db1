"""The whole analysis as one JSON document."""

import hashlib
import json
from typing import Any

from xstyle.analysis.categories import load_dictionary
from xstyle.analysis.dictionary import Dictionary
from xstyle.analysis.differences import platform_differences
from xstyle.analysis.emoticons import emoticon_use
from xstyle.analysis.regression import history_regression
from xstyle.analysis.samples import PER, sample_rates
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.tokens import is_word

FORMAT = 1
_COVERAGE_POSTS = 2000
_LOW_COVERAGE = 0.01
_DIGITS = 4  # significant ones: the rest would differ between machines


def analyse(
    dataset: Dataset, dictionary: Dictionary | None = None, seed: int = 0
) -> dict[str, Any]:
    """Reproduce the persona paper's Tables 1 to 3 on a corpus's training posts.

    Each table is a list of rows that `pandas.DataFrame` takes. None holds a post or an author.
    """
    dictionary = dictionary or load_dictionary()
    samples = [sample_rates(dataset, dictionary, measure, seed) for measure in PER]
    styles = dataset.styles if dataset.has_authors else ()
    regressions = [history_regression(dataset, dictionary, style, seed) for style in styles]
    coverage = _coverage(dataset, dictionary)
    notices = [*dictionary.notices]
    if coverage < _LOW_COVERAGE:
        notices.append(
            f"{dictionary.name} matches {coverage:.1%} of the words: is it for this language?"
        )
    notices += [notice for sample in samples for notice in sample.notices]
    notices += [notice for regression in regressions for notice in regression.notices]
    if not dataset.has_authors:
        notices.append("the corpus has no authors, so the history regression is skipped")
    terms = json.dumps(dictionary.terms, sort_keys=True).encode()
    document = {
        "format": FORMAT,
        "corpus": dataset.name,
        "fingerprint": dataset.fingerprint,
        "generated": dataset.generated,
        "seed": seed,
        "dictionary": {
            "name": dictionary.name,
            "fingerprint": hashlib.sha256(terms).hexdigest()[:16],
            "terms": len(dictionary.terms),
            "coverage": coverage,
        },
        "notices": list(dict.fromkeys(notices)),
        "samples": [
            {
                "measure": sample.measure,
                "style": style,
                "unit": sample.unit,
                "n": len(rates),
                "size": sample.size,
                "per": PER[sample.measure],
                "linked": sample.linked,
            }
            for sample in samples
            for style, rates in sample.rates.items()
        ],
        "differences": [row for sample in samples for row in platform_differences(sample, seed)],
        "emoticons": emoticon_use(dataset),
        "coefficients": [row for regression in regressions for row in regression.coefficients],
        "fits": [row for regression in regressions for row in regression.fits],
    }
    text = json.dumps(document, allow_nan=False)
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.{_DIGITS}g}"))


def _coverage(dataset: Dataset, dictionary: Dictionary) -> float:
    """Matches per word, in evenly spaced posts."""
    posts = dataset.train[:: max(1, len(dataset.train) // _COVERAGE_POSTS)]
    matches = sum(bool(weights) for post in posts for _, weights in dictionary.matches(post.tokens))
    return matches / max(1, sum(is_word(token) for post in posts for token in post.tokens))
