"""Studies of the metrics themselves, for the notebooks and the manual.

They ask which metrics catch a system that only pretends to transfer style, which tokens the style
judge relies on (MSSRNet, Figure 5), and how the metrics rank published Yelp outputs and agree with
public human ratings. `benchmarks/published.py` stores the last in `published_yelp.json`, which
holds figures and no text.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Example
from xstyle.errors import InputError
from xstyle.metrics.catalogue import ALL, BY_DIRECTION, COLUMNS, METRICS, Floats, TokenTuple
from xstyle.metrics.classifiers import StyleJudge
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.intervals import ASPECTS
from xstyle.metrics.meaning import PretrainedJudge, judge_models
from xstyle.metrics.submissions import read_submissions, tokenise_outputs
from xstyle.systems.controls import control_outputs
from xstyle.systems.table import CHEATS, HUMAN

Cheat = Callable[[str, str], str]  # (post, target style) -> output

_TRIED = ("accuracy", "bleu5", "perplexity", "meaning", "faithful", "grammar", "stock", "joint")
_CAUGHT, _FOOLED = "caught", "fooled"
_CLEARLY_WORSE = 0.2  # as a share of the honest score, or of 1 where that is larger

_MASK = "\0"  # no judge knows it
_SHARE = 0.5  # of the largest drop in log-odds, from which a token counts

FORMAT = 1  # of published_yelp.json
STUDIES = {
    "li2018": "Li et al. 2018, Delete, Retrieve, Generate",
    "mir2019": "Mir et al. 2019, Evaluating Style Transfer for Text",
    "pauli2025": "Pauli et al. 2025, Mind the Style Gap",
}
_RATING_COLUMNS = ("source", "output", "target", "study", *ASPECTS)
_COLUMNS = ["study", "metric", "aspect", "spearman", "n"]
_RATED_METRICS = (
    "joint",
    "meaning",
    "faithful",
    "grammar",
    "accuracy",
    "accuracy_length_blind",
    "accuracy_transformer",
    "self_bleu",
    "self_bleu_sentence",
    "bleu5",
    "ref_bleu",
    "ref_bleu_all",
    "perplexity",
    "perplexity_ends_uncounted",
    "perplexity_3gram",
    "unchanged",
    "degenerate",
)


def try_cheats(
    evaluator: Evaluator, cheats: Mapping[str, Cheat | Sequence[str]], posts: int = 150
) -> pd.DataFrame:
    """A row for each cheat and a column for each metric: a score, and "caught" or "fooled".

    A cheat is a function, or its outputs for the test cases. A metric catches it by scoring it
    clearly worse than the references, or than a copy where the corpus has none.
    """
    everything = evaluator.cases()
    if not evaluator.dataset.generated:  # the pretrained judges are slow
        posts = min(posts, evaluator.settings.read_cases or posts)
    places = range(0, len(everything), max(1, len(everything) // posts))
    cases = [everything[place] for place in places]

    def scores(outputs: Sequence[str]) -> dict[str, float]:
        if not all(isinstance(text, str) for text in outputs):
            raise InputError("a cheat gave something that is not text: return a string")
        found = evaluator.per_output(outputs, cases, _TRIED)
        return {name: _centre(name, found[name]) for name in _TRIED if name in found}

    has_references = all(case.references for case in cases)
    honest = scores([c.references[0] if has_references else c.example.text for c in cases])
    table = {"human" if has_references else "copy": {n: _shown(v) for n, v in honest.items()}}
    for name, cheat in cheats.items():
        if callable(cheat):
            outputs = [cheat(case.example.text, case.target) for case in cases]
        else:
            outputs = [cheat[place] for place in places]
        table[name] = {
            metric: f"{_shown(value)} {_verdict(metric, value, honest[metric])}"
            for metric, value in scores(outputs).items()
        }
    return pd.DataFrame.from_dict(table, orient="index")


def _centre(metric: str, values: Floats) -> float:
    """One odd post would swamp a mean of perplexities."""
    return float(np.median(values) if metric == "perplexity" else values.mean())


def _verdict(metric: str, value: float, honest: float) -> str:
    shortfall = honest - value if METRICS[metric].better == "higher" else value - honest
    margin = _CLEARLY_WORSE * (max(1, honest) if metric == "stock" else honest)
    is_nothing = metric == "joint" and value < 0.05  # a copy scores 0 too
    return _CAUGHT if shortfall > margin or is_nothing else _FOOLED


def _shown(value: float) -> str:
    return f"{value:.2f}" if value <= 1 else f"{value:.0f}"


def stylistic_tokens(judge: StyleJudge, post: TokenTuple, style: int) -> dict[str, float]:
    """The tokens whose masking lowers the log-odds by at least half the most, with each drop.

    These are the stylistic tokens of MSSRNet's Table 2. The paper leaves its method to an appendix
    that it lacks, so this one is ours. It finds single words, where the paper has phrases too.
    """
    found = _masking_drops(judge, post, style)
    threshold = _SHARE * max(found, default=0)
    return {token: drop for token, drop in zip(post, found, strict=True) if drop >= threshold > 0}


def transferred_shares(evaluator: Evaluator, outputs: Sequence[str]) -> pd.DataFrame:
    """For each test case with stylistic tokens: source, style, tokens, and the share transferred.

    A token is transferred if it is gone, or has lost half of its effect, as by a "not" before it.

    MSSRNet's Figure 5 plots these shares.
    """
    dataset, judge, cases = evaluator.dataset, evaluator.judges.fasttext, evaluator.cases()
    sources = [case.example.text for case in cases]
    rows = []
    for case, output in zip(
        cases, tokenise_outputs(outputs, sources, dataset.tokeniser)[0], strict=True
    ):
        post, style = case.example, dataset.styles.index(case.example.style)
        if before := stylistic_tokens(judge, post.tokens, style):
            after = zip(output, _masking_drops(judge, output, style), strict=True)
            kept = {
                word for word, drop in after if word in before and drop >= _SHARE * before[word]
            }
            rows.append((post.text, post.style, tuple(before), 1 - len(kept) / len(before)))
    return pd.DataFrame(rows, columns=["source", "style", "stylistic tokens", "share"])


def _masking_drops(judge: StyleJudge, post: TokenTuple, style: int) -> list[float]:
    """How far masking each token lowers the judge's log-odds of `style` against its nearest rival.

    Log-odds, since a confident judge's probability stays at 1 when one of two such tokens goes.
    """
    masked = [(*post[:place], _MASK, *post[place + 1 :]) for place in range(len(post))]
    logits = judge.logits([post, *masked])
    odds = logits[:, style] - np.delete(logits, style, axis=1).max(axis=1)
    return list(odds[0] - odds[1:])


class Reference(NamedTuple):
    """`scores` holds result rows. `correlations` has study, metric, aspect, spearman and n."""

    scores: pd.DataFrame
    correlations: pd.DataFrame


def stored_reference() -> Reference:
    document = json.loads(
        files(__package__).joinpath("published_yelp.json").read_text(encoding="utf-8")
    )
    return Reference(*(pd.DataFrame(document[name]) for name in Reference._fields))


def compute_reference(evaluator: Evaluator, outputs: Path, ratings: Path | None) -> Reference:
    """Score the controls and each system in `outputs`, and correlate the metrics with ratings."""
    correlations = agreement(evaluator, ratings) if ratings else pd.DataFrame(columns=_COLUMNS)
    cases, rows = evaluator.cases(), []
    for name in ("copy", *CHEATS):
        rows += evaluator.score(control_outputs(name, evaluator.dataset, cases), system=name)
    if any(case.references for case in cases):
        rows += evaluator.score_references(HUMAN)[0]
    for name in _published_systems(outputs):
        for each in read_submissions(outputs / name, cases):
            rows += evaluator.score(each.outputs, system=each.system)
    rows += evaluator.judge_rows()
    kept = [row for row in rows if row.direction == ALL or row.metric in BY_DIRECTION]
    return Reference(pd.DataFrame([row.to_record() for row in kept], columns=COLUMNS), correlations)


def agreement(evaluator: Evaluator, ratings: Path, fitted: bool = False) -> pd.DataFrame:
    """Spearman's correlation, output by output, on the sources that nothing was fitted on.

    Each study stands apart, as they asked different questions about style. Pauli et al.'s table
    is read too if it lies beside `ratings`.
    """
    table = _ratings(ratings, _RATING_COLUMNS, fitted)
    table["worst"] = table[list(ASPECTS)].min(axis=1, skipna=False)
    table["system"] = table.get("system", "")
    found: list[tuple[str, str, str, float, int]] = []
    for study, rated in table.groupby("study"):
        parts = []
        for system, own in rated.groupby("system"):  # `stock` reads one system at a time
            # A reference rated as an output would be compared with itself.
            names = [n for n in _RATED_METRICS if not (system == "Human" and n.startswith("ref_"))]
            scores = evaluator.per_output(list(own["output"]), _rated_cases(evaluator, own), names)
            parts.append(pd.DataFrame(scores, index=own.index))
        found += _correlations(str(study), pd.concat(parts), rated[[*ASPECTS, "worst"]])
    if (pauli := ratings.with_name("pauli2025.csv")).is_file() and not evaluator.left_out:
        rated = _ratings(pauli, ("source", "output", "meaning"), fitted)
        pairs = list(zip(rated["source"], rated["output"], strict=True))
        # Its rewrites are meant to keep their meaning, sentiment included.
        judge = PretrainedJudge(judge_models(evaluator.dataset, evaluator.settings), lambda: None)
        scores = {
            "meaning": np.array(judge.meaning(pairs)),
            "faithful": np.array([not error for error in judge.factual_errors(pairs)], dtype=float),
        }
        content = rated[["meaning"]].rename(columns={"meaning": "content"})
        found += _correlations("pauli2025", pd.DataFrame(scores, index=rated.index), content)
    return pd.DataFrame(found, columns=_COLUMNS)


def _published_systems(outputs: Path) -> list[str]:
    """The systems that have a `SYSTEM.STYLE` file in a folder."""
    names = (path.name.removesuffix(".gz") for path in outputs.glob("[!.]*.*"))
    return sorted({name.rpartition(".")[0] for name in names})


def _is_fitted_on(source: str) -> bool:
    """Half of the rated sources set the metrics' weights. The other half tests them."""
    return hashlib.sha256(source.encode()).digest()[0] % 2 == 0


def _ratings(path: Path, columns: Sequence[str], fitted: bool) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"{path} is not a file: give the table of ratings, or none")
    table = pd.read_csv(path, converters={"source": str, "output": str})
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"{path} has no `{missing[0]}` column: give {', '.join(columns)}")
    return table[table["source"].map(_is_fitted_on) == fitted].copy()


def _correlations(
    study: str, scores: pd.DataFrame, ratings: pd.DataFrame
) -> Iterator[tuple[str, str, str, float, int]]:
    for metric, aspect in product(scores, ratings):
        pairs = ratings[[aspect]].assign(metric=scores[metric].replace(np.inf, np.nan)).dropna()
        if pairs.nunique().min() > 1:
            yield study, metric, aspect, float(pairs.corr(method="spearman").iloc[0, 1]), len(pairs)


def _rated_cases(evaluator: Evaluator, rated: pd.DataFrame) -> list[Case]:
    """A rated source from the test split keeps its references."""
    dataset = evaluator.dataset
    known = {(case.example.text, case.target): case for case in evaluator.cases()}
    cases = []
    for source, target in zip(rated["source"], rated["target"], strict=True):
        style = next(style for style in dataset.styles if style != target)
        example = Example(source, source, dataset.tokeniser(source), style)
        cases.append(known.get((source, target), Case(example, target, None, ())))
    return cases
