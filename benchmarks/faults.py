"""The verdict on five planted faults, on ten fresh seeds, and on a fall of 0.1 in each share.

Run `python benchmarks/faults.py WORK [CASE...]`. It trains the three main systems on `planted` with
five seeds, as a reference. Each case then runs from a copy of the package in the folder WORK, with
its fault patched in. That takes about 40 CPU-minutes, and exits 1 if a verdict is wrong.
"""

import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np

import xstyle
from xstyle.metrics.catalogue import Measure
from xstyle.nightly.checks import FALL, sign
from xstyle.nightly.comparison import judge
from xstyle.nightly.snapshot import Snapshot
from xstyle.report.tables import reference_folder
from xstyle.workflows.notebooks import PARAMETERS

MAIN = "persona,style-transformer,mssrnet"
SEEDS = range(101, 111)  # the reference has 0 to 4
# A module, and the code to append to it.
FAULTS = {
    "history-ignored": (
        "papers/persona.py",
        """
def histories(self, items, histories=PersonaGenerator.histories):
    return histories(self, [item._replace(history=()) for item in items])
PersonaGenerator.histories = histories
""",
    ),
    "labels-swapped": (
        "systems/model.py",
        """
from dataclasses import replace
def build(system, dataset, *rest, build=build, **options):
    other = dict(zip(dataset.styles, reversed(dataset.styles)))
    posts = [replace(post, style=other[post.style]) for post in dataset.train]
    return build(system, replace(dataset, load_train=lambda: posts), *rest, **options)
""",
    ),
    # The loss is still computed and logged, and the manifest shows the usual weight.
    "style-loss-dropped": (
        "systems/model.py",
        """
def build(system, dataset, settings, *rest, build=build, **options):
    return build(system, dataset, settings.updated({"train.style_weight": 0}), *rest, **options)
""",
    ),
    "test-posts-leaked": (
        "corpus/preparation.py",
        """
def _drawn_splits(*arguments, draw=_drawn_splits):
    splits = draw(*arguments)
    return {**splits, "train": splits["train"] + splits["test"][::10]}
""",
    ),
}
EARLY_EXIT = "notebook-exits-early"
# A case's systems, where fewer than the main ones will do.
SYSTEMS = {
    "labels-swapped": "persona,style-transformer",
    "style-loss-dropped": "persona,mssrnet",
    "history-ignored": "persona",
    "test-posts-leaked": "copy",
}


def run(work: Path, case: str, *flags: object) -> tuple[int, str]:
    """The exit status and last line of a run from a fresh copy, whose chain is empty by default."""
    copy = work / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    skipped = shutil.ignore_patterns("notebooks", "reference")
    shutil.copytree(Path(xstyle.__file__).parent, copy / "xstyle", ignore=skipped)
    shutil.copytree(reference_folder("planted"), copy / "runs" / "reference" / "planted")
    (copy / "notebooks").mkdir()
    if case in FAULTS:
        module, patch = FAULTS[case]
        with (copy / "xstyle" / module).open("a", encoding="utf-8") as file:
            file.write(f"\n{patch}\n")
    if case == EARLY_EXIT:
        write_early_exit(copy / "notebooks" / "01_early.ipynb")
    systems = SYSTEMS.get(case, MAIN)
    line = [sys.executable, "-m", "xstyle", "run", "--only", systems, "--jobs", "1"]
    line += ["--out", str(work / case), *map(str, flags)]
    environment = {**os.environ, "PYTHONPATH": str(copy)}
    done = subprocess.run(line, cwd=copy, env=environment, stdout=subprocess.PIPE, text=True)
    return done.returncode, done.stdout.strip().rpartition("\n")[2]


def write_early_exit(path: Path) -> None:
    cell, parameters = nbformat.v4.new_code_cell, " = None\n".join([*PARAMETERS, ""])
    cells = [
        cell(parameters, metadata={"tags": ["parameters"]}),
        cell("import sys\nsys.exit(0)"),
        cell(f"import xstyle\nxstyle.open_run(run_dir).complete({path.stem!r})"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def lowered(run: Snapshot, system: str, metric: str) -> Snapshot:
    """The run with a share worse by 0.1, as cases drawn at random get the worst score."""
    [row] = run.scores[system, metric, "all"]
    [cases] = run.cases_of([row])
    scores, worst = cases.per_case(), float(sign(metric) < 0)
    order = np.random.default_rng(0).permutation(len(scores))
    lost = np.cumsum(abs(scores[order] - worst)) / len(scores)
    scores[order[: np.searchsorted(lost, FALL) + 1]] = worst
    rows = [row._replace(value=float(scores.mean())) if each is row else each for each in run.rows]
    worse = replace(cases, measure=Measure.mean(scores, ""))
    return Snapshot(run.manifest, rows, run.cases | {(system, row.seed, metric): worse})


def falls_detected(reference: Snapshot, run: Snapshot) -> dict[str, bool]:
    """Whether each headline share, lowered alone, turns its own check red."""
    seen = {}
    for name in judge(reference, run).margins:
        system, metric = name.split()
        if system in run.systems and metric not in ("self_bleu", "perplexity"):
            failures = judge(reference, lowered(run, system, metric)).failures
            seen[name] = (system, metric) in [check[:2] for check in failures]
    return seen


def of_seeds(run: Snapshot, seeds: set[int]) -> Snapshot:
    return run.with_rows([row for row in run.rows if row.seed in (None, *seeds)])


def false_alarms(reference: Snapshot, run: Snapshot) -> dict[str, bool]:
    """Whether a sound run is red in two harder settings."""
    entries = [e | {"seed": e["seed"] and 0, "key": ""} for e in run.manifest["experiments"]]
    reseeded = Snapshot(
        run.manifest | {"experiments": entries},
        [row._replace(seed=row.seed and 0) for row in run.rows],
        {(s, seed and 0, m): replace(c, seed=seed and 0) for (s, seed, m), c in run.cases.items()},
    )
    return {
        "against seed 0 alone": not judge(of_seeds(reference, {0}), run).is_green,
        "as seed 0 with other random numbers": not judge(reference, reseeded).is_green,
    }


def main(work: Path, chosen: list[str]) -> bool:
    if run(work, "reference-run", "--seeds", 5)[0]:
        sys.exit("the reference run failed")
    reference = Snapshot.read(xstyle.accept(work / "reference-run", work / "reference", force=True))
    cases = dict.fromkeys(FAULTS, (1, "RED", 0)) | {EARLY_EXIT: (3, "RED", 0)}
    cases |= {f"seed-{seed}": (0, "GREEN", seed) for seed in (0, *SEEDS)}
    is_right, seen, tried = [], Counter(), Counter()
    for case in chosen or cases:
        wanted, colour, seed = cases[case]
        status, line = run(work, case, "--against", work / "reference", "--seed", seed)
        is_right.append(status == wanted and line.startswith(colour))
        print(f"{'ok' if is_right[-1] else 'WRONG'}: {case}, status {status}, {line}", flush=True)
        done = Snapshot.read(work / case)
        if case in FAULTS and done.systems:
            verdict = judge(of_seeds(reference, {1, 2, 3, 4}), done, done.systems)
            is_right.append(not verdict.is_green)
            print(f"  and against the other four seeds alone: {verdict.line}")
        elif seed in SEEDS:
            falls = falls_detected(reference, done)
            reds = {f"with {name} worse by {FALL}": falls[name] for name in falls}
            reds |= false_alarms(reference, done)
            seen.update(name for name in reds if reds[name])
            tried.update(list(reds))
        elif case == "seed-0":
            falls = falls_detected(reference, done)
            is_right.append(all(falls.values()))
            print(f"  a fall of {FALL} is red in {sum(falls.values())} of {len(falls)} shares")
    for name, count in tried.items():
        print(f"{seen[name]} of {count} fresh seeds are red {name}")
    return all(is_right)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
