"""Whether `persona+` takes a voice from a history that it has never seen.

    python benchmarks/voices/measure.py contrast MODEL english twitter SHEET
    python benchmarks/voices/measure.py strangers MODEL CORPUS

`contrast` rewrites everyday posts under contrasting histories, all model-written. It counts each
habit, and writes a shuffled sheet for a blind reader, with its key beside it. `strangers` scores
the test posts of the authors that training left out.
"""

import argparse
import json
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import regex
from scipy.stats import wilcoxon

import xstyle
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.personalisation import TrialAnswers, draw_trials, rank_credit, steer
from xstyle.plus.pairs import held_out_authors
from xstyle.runs.experiments import GuardedModel
from xstyle.runs.plan import load_dataset
from xstyle.settings import Settings
from xstyle.systems.model import Model
from xstyle.text.surface import learn_names, sample_pieces

HERE = Path(__file__).parent
HABITS = {
    "lower case": r"^\P{Lu}*\p{Ll}\P{Lu}*$",
    "title case": r"^(?:[^\p{Ll}\s]\S*+\s*+){4,}$",
    "emoji": r"\p{Extended_Pictographic}|\[\p{Han}+\]",
    "exclamation": r"[!！]",
    "hashtag": r"#\w",
    "contraction": r"\w'(?:m|ve|re|ll|t)\b|(?i:it's)",
    "ellipsis": r"…|\.\.\.",
    "tilde": r"[~～]",
    "laughter": r"哈哈",
    "sign-off": r"Walt|Stay Golden|老周记",
}


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def rates(posts: list[str]) -> dict[str, float]:
    return {
        name: np.mean([bool(regex.search(pattern, post)) for post in posts])
        for name, pattern in HABITS.items()
    }


def contrast(model: Model, language: str, style: str, sheet: Path) -> None:
    posts, table, rewrites = lines(HERE / f"{language}.txt"), {}, []
    table["posts", ""] = rates(posts)
    for path in sorted((HERE / language).glob("*.txt")):
        own = list(model.transfer_lines(posts, style, lines(path)))
        table[path.stem, "history"], table[path.stem, "rewrites"] = rates(lines(path)), rates(own)
        rewrites += [{"history": path.stem, "source": r.source, "rewrite": r} for r in own]
    print(pd.DataFrame(table).T.loc[:, lambda found: found.any()].round(2).to_string())
    Random(0).shuffle(rewrites)
    shown = (
        f"{n}\t{json.dumps(r['rewrite'], ensure_ascii=False)}\n" for n, r in enumerate(rewrites)
    )
    sheet.write_text("".join(shown), encoding="utf-8")
    sheet.with_suffix(".key.json").write_text(json.dumps(rewrites, indent=1), encoding="utf-8")


def unseen_authors(model: Model, corpus: str, split: str, count: int) -> None:
    dataset = load_dataset(corpus, Settings().data)
    unseen = held_out_authors(dataset.train, model.settings.plus.strangers)
    trials = [
        t for t in draw_trials(dataset, split, 10**9) if t.case.voice in unseen and t.has_gold
    ]
    trials = Random(0).sample(trials, min(count, len(trials)))
    tokeniser = dataset.tokeniser
    sample = sample_pieces([post.text for post in dataset.train], tokeniser)
    names = learn_names((post.tokens for post in dataset.train), sample, tokeniser)

    def masked(text: str) -> str:
        """Names, mentions and hashtags would give an author away without any voice."""
        for form, start, end in reversed(list(tokeniser.spans(text))):
            if form[0] in "@#" and form[1:]:
                text = f"{text[:start]}{form[0]}name{text[end:]}"
            elif form.removesuffix("'s") in names:
                text = f"{text[:start]}Name{text[end:]}"
        return text

    asked = [
        request._replace(text=masked(request.text), history=tuple(map(masked, request.history)))
        for trial in trials
        for request in trial.requests
    ]
    real = [masked(trial.real_post) for trial in trials for _ in trial.authors]
    scores = np.reshape(model.log_likelihood(asked, real), (len(trials), -1))
    gains = scores[:, 0] - scores[:, 1:].mean(axis=1)
    print(f"{len(trials)} trials by {len(unseen)} unseen authors, with names masked")
    print(f"own history, less the decoys' mean: {gains.mean():.2f} nats a post")
    print(f"higher in {(gains > 0).mean():.0%}, Wilcoxon's p = {wilcoxon(gains).pvalue:.2g}")
    print(f"uma_real {np.mean([rank_credit(each)[0] for each in scores]):.3f}")
    judges, cases = Evaluator(dataset).judges, [trial.case for trial in trials]
    answers = TrialAnswers(dataset, judges, cases, trials, GuardedModel(model), ["steer"])
    for name, measure in steer(answers).items():
        print(f"{name} {np.nanmean(measure.per_case()):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    first, second = commands.add_parser("contrast"), commands.add_parser("strangers")
    for command in (first, second):
        command.add_argument("model", type=xstyle.load_model)
    first.add_argument("language", choices=["english", "chinese"])
    first.add_argument("style")
    first.add_argument("sheet", type=Path)
    second.add_argument("corpus")
    second.add_argument("--split", choices=["dev", "test"], default="test")
    second.add_argument("--trials", type=int, default=60)
    given = parser.parse_args()
    if given.command == "contrast":
        contrast(given.model, given.language, given.style, given.sheet)
    else:
        unseen_authors(given.model, given.corpus, given.split, given.trials)
