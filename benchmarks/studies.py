"""The studies of `mssrnet+` that the docs and notebooks quote, from finished runs.

    python benchmarks/studies.py plus RUN OUTPUTS   # studies.json, beside the corpus's reference

OUTPUTS is a folder of published outputs that holds DIRR's.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import xstyle
from xstyle.files import write_json
from xstyle.metrics.studies import stored_reference
from xstyle.metrics.submissions import read_submissions
from xstyle.plots.papers import dial_over_published
from xstyle.plots.theme import figure_bytes, use_theme
from xstyle.report.tables import STUDIES, STUDIES_FORMAT, reference_folder
from xstyle.runs.run import Run
from xstyle.runs.scoring import scores_by_strength

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
OTHER_JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def save(figure: Figure, name: str) -> None:
    FIGURES.mkdir(exist_ok=True)
    (FIGURES / f"{name}.png").write_bytes(figure_bytes(figure))


def other_judge(run: Run, published: str) -> pd.DataFrame:
    """Accuracy by our judge and by a pretrained one, which never saw Yelp."""
    from transformers import pipeline

    classify, cases = pipeline("text-classification", OTHER_JUDGE), run.evaluator.cases()
    outputs = {"mssrnet+": list(run.outputs("mssrnet+")["output"])}
    outputs["DIRR, published"] = read_submissions(Path(published, "DIRR"), cases)[0].outputs
    rows = {}
    for name, texts in outputs.items():
        distinct = sorted(set(texts), key=len)
        labels = dict(zip(distinct, classify(distinct, batch_size=50), strict=True))
        pairs = zip(texts, cases, strict=True)
        hits = [labels[text]["label"].lower().startswith(case.target) for text, case in pairs]
        ours = run.evaluator.per_output(texts, metrics=["accuracy"])["accuracy"].mean()
        rows[name] = {"accuracy": ours, "pretrained judge": sum(hits) / len(hits)}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("system")


def plus(folder: str, published: str) -> None:
    run = xstyle.open_run(folder)
    model = run.model("mssrnet+")
    tables = {
        "dial": scores_by_strength(model, run.evaluator, "test", intervals=True),
        "judges": other_judge(run, published),
    }
    print(*tables.values(), sep="\n\n")
    records = {n: json.loads(t.reset_index().to_json(orient="records")) for n, t in tables.items()}
    document = {"format": STUDIES_FORMAT, "tables": records}
    write_json(reference_folder(run.dataset.name) / STUDIES, document)
    save(dial_over_published(tables["dial"], stored_reference().scores), "yelp-dial")


if __name__ == "__main__":
    use_theme()
    match sys.argv[1:]:
        case ["plus", folder, published]:
            plus(folder, published)
        case _:
            sys.exit(__doc__)
