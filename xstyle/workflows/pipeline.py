"""The commands that fill a run folder: `xstyle train`, `xstyle run` and `xstyle rescore`.

Each checks its arguments before any work is done, locks the folder, and ends by writing the report.
Training itself starts in `xstyle.runs.experiments.compute_missing`.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xstyle.cache import fresh_cache, in_use
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.public import PUBLIC_NAMES
from xstyle.corpus.sources import Sources
from xstyle.errors import InputError
from xstyle.formats.runs import implied_overrides
from xstyle.metrics.catalogue import NEED_A_MODEL, REAL_TEXT
from xstyle.metrics.evaluator import Evaluator
from xstyle.metrics.intervals import keep_metrics
from xstyle.metrics.submissions import line_up
from xstyle.nightly.comparison import check_only, judging, red_if_refused
from xstyle.nightly.snapshot import Snapshot, read_reference
from xstyle.report.page import log_scores, write_report
from xstyle.runs.experiments import compute_missing, score_outputs
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import (
    UNTRAINED,
    Names,
    Plan,
    Seeds,
    default_folder,
    label,
    load_dataset,
    parse_names,
    untrained,
)
from xstyle.runs.run import Run
from xstyle.runs.workers import Workers, deadline
from xstyle.settings import check_limits
from xstyle.systems.table import find_system, name_of
from xstyle.terminal import say

if TYPE_CHECKING:
    from xstyle.systems.model import Model


_OTHER_DATA = (
    "the scores were made again on the same test posts, but today's copy of the corpus or its "
    "tokens differ from those that the systems were trained on"
)


def train(
    system: str,
    corpus: Sources,
    preset: str = "laptop",
    *,
    out: Path | str | None = None,
    seeds: Seeds = 0,
    settings: Mapping[str, Any] | None = None,
    start_from: Path | str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    fresh: bool = False,
    max_seconds: float | None = None,
) -> Run:
    """Train and score one system without notebooks. `start_from` is a model folder to adapt."""
    workers = Workers(jobs, cluster, deadline(max_seconds))
    system = find_system(name_of(system)).name
    original = _starting_model(start_from, system) if start_from else None
    start = original.to_files() if original else None
    plan = Plan(corpus, preset, seeds=seeds, only=[system], overrides=settings, start_from=start)
    _check_device(plan, workers)
    folder = RunFolder(out or default_folder(corpus, preset))
    folder.check(plan)
    with in_use(), fresh_cache(folder.path) if fresh else nullcontext():
        _check_trainable(plan, original)
        with folder.reserved(plan), folder.timed():
            _compute_and_report(folder, plan, workers, fresh)
    return Run(folder)


def run(
    corpus: Sources = "planted",
    preset: str = "laptop",
    *,
    only: Names | None = None,
    out: Path | str | None = None,
    seeds: Seeds = 0,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    fresh: bool = False,
    max_seconds: float | None = None,
    cell_seconds: int = 3600,
    notebooks: Path | None = None,
    against: Path | str | None = None,
    whole_course: bool = False,
    solutions: bool = False,
    download: bool = False,
) -> Run:
    """Compute the missing experiments, write the report, and execute the notebooks.

    `notebooks` is a folder of numbered notebooks to execute instead of xstyle's own.
    `against` is a reference to judge the run by; the returned run's `verdict` has the outcome.
    `whole_course` executes the playground too. So does `solutions`, which also runs each
    exercise's solution, and fails unless it passes its check.
    `download` switches on the notebooks' cells that download real posts or a pretrained model.
    """
    folder = RunFolder(out or default_folder(corpus, preset))
    if against is not None and Path(against).resolve() == folder.path.resolve():
        raise InputError(
            f"{against} is this run's own folder, so a red run would become the next one's "
            "reference: give --against the copy that `xstyle accept` makes"
        )
    with nullcontext() if against is None else red_if_refused(folder.path):
        workers = Workers(jobs, cluster, deadline(max_seconds))
        reference = None if against is None else read_reference(against)
        named = None if only is None else parse_names(only)
        also = reference.systems if reference and named is None else ()
        plan = Plan(corpus, preset, seeds=seeds, only=named, overrides=settings, also=also)
        if reference:
            check_only(reference, named)
            if earlier := _earlier_corpus(reference, plan):
                given = earlier | dict(settings or {})
                plan = Plan(corpus, preset, seeds=seeds, only=named, overrides=given, also=also)
        _check_device(plan, workers)

        from xstyle.workflows.notebooks import chain_notebooks, run_chain  # `train` needs none

        chain = chain_notebooks(notebooks, whole_course or solutions)
        with (
            in_use(),
            fresh_cache(folder.path, is_judged=bool(reference)) if fresh else nullcontext(),
            folder.reserved(plan),
            judging(folder, reference, named, plan.seeds) if reference else nullcontext(),
            folder.timed(),
        ):
            _compute_and_report(folder, plan, workers, fresh)
            run_chain(chain, folder, plan, workers, cell_seconds, fresh, solutions, download)
    return Run(folder)


def rescore(
    run: Path | str, corpus: "Sources | None" = None, *, settings: Mapping[str, Any] | None = None
) -> Run:
    """Score every system's stored outputs again, and add the controls that the run lacks.

    The personalisation scores need the model, and stay as they are. `corpus` is needed only
    where the run's posts are neither built in, packed with it, nor in the cache. `settings` may
    change those under `eval.`, and `data.reverses`.
    """
    folder = RunFolder(run)
    opened = Run(folder)
    if not folder.has_text:
        raise InputError(f"{run} holds scores alone: give a run that has its outputs/ folder")
    for name in settings or ():
        if not name.startswith(("eval.", "data.reverses")):
            raise InputError(f"{name} would need new training: rescoring takes eval. settings")
    chosen = check_limits(opened.settings.updated(settings or {}))
    with folder.exclusive():
        folder.verify(kinds=["scores", "outputs"])
        dataset = _dataset_to_rescore(opened, corpus)
        if len(dataset.styles) == 1:
            raise InputError(f"{run} has posts in one style, so there is nothing to score")
        evaluator = Evaluator(replace(dataset, reverses=chosen.data.reverses), chosen.eval)
        evaluator.judges.packed = folder.packed_judges()
        # All outputs are matched to their cases first, so that a mismatch changes nothing.
        for (system, seed), texts in _outputs_to_rescore(folder, evaluator).items():
            say(f"Scoring {label(system, seed)}")
            _rescore_experiment(folder, evaluator, system, seed, texts)
        write_report(opened)
    return opened


def _compute_and_report(folder: RunFolder, plan: Plan, workers: Workers, fresh: bool) -> None:
    _announce(folder, plan)
    trained = compute_missing(folder, plan.experiments(plan.systems), workers, again=fresh)
    reused = len(plan.systems) * len(plan.seeds) - trained
    folder.update(models={"trained": trained, "reused": reused})
    finished = Run(folder)
    for notice in finished.notices:
        if notice not in plan.dataset.notices:  # those were said at the start
            say(f"Note: {notice}")
    log_scores(finished, plan.systems, plan.seeds)
    write_report(finished)


def _announce(folder: RunFolder, plan: Plan) -> None:
    """Say what is about to run, and warn of anything that would make its results unreliable."""
    data = folder.manifest["data"]
    sizes = ", ".join(f"{count:,} {split}" for split, count in data["posts"].items() if count)
    kind = "generated posts" if data["generated"] else "posts"
    say(f"{data['name']}: {sizes} {kind}. Preset {plan.preset}, into {folder.path}")
    for notice in plan.dataset.notices:
        say(notice)
    if data["leaked"]:
        say(f"Warning: {data['leaked']:,} test posts are in the training split.")
    if not data["generated"]:
        from xstyle.corpus.summary import size_warnings

        for warning in size_warnings(plan.dataset, adapting=bool(plan.start_from)):
            say(f"Warning: {warning}")
    for system in plan.systems:
        for name, value in find_system(system).variant.items():
            if plan.overrides.get(name, value) != value:
                say(f"Warning: {system} means {name}={value}. With yours, its row is misnamed.")
    if plan.skipped:
        say(f"Skipping {', '.join(plan.skipped)}: {data['name']} names no authors.")


def _earlier_corpus(reference: Snapshot, plan: Plan) -> dict[str, Any]:
    """The settings that give the planted corpus of a reference from an earlier release."""
    if plan.corpus != reference.manifest["data"]["name"]:
        return {}
    implied = implied_overrides(reference.manifest)
    if unset := {name: value for name, value in implied.items() if name not in plan.overrides}:
        changes = ", ".join(f"{name}={value}" for name, value in unset.items())
        say(f"The reference has an earlier version of this corpus, so the run sets {changes}.")
    return unset


def _check_trainable(plan: Plan, original: "Model | None") -> None:
    if original:
        from xstyle.training.loop import check_adaptable

        check_adaptable(original.generator.profile, plan.dataset)
    for system in plan.skipped:
        raise InputError(
            f"{system} reads authors' histories, and {plan.dataset.name} names no authors: add a "
            "`user` column or --set data.user=NAME, or train style-transformer"
        )


def _check_device(plan: Plan, workers: Workers) -> None:
    if plan.settings().device in ("cuda", "mps") and not workers.cluster:
        from xstyle.training.loop import resolve_device

        resolve_device(plan.settings())


def _starting_model(folder: Path | str, system: str) -> "Model":
    from xstyle.systems.model import load_model

    model = load_model(folder)
    if model.system != system:
        raise InputError(
            f"{folder} is a {model.system} model, not {system}: run `xstyle train {model.system}`"
        )
    return model


def _dataset_to_rescore(run: Run, corpus: "Sources | None") -> Dataset:
    name = run.manifest["data"]["name"]
    if corpus is None:
        try:
            return run.dataset
        except InputError:
            if name not in PUBLIC_NAMES:
                raise InputError(
                    f"the posts of {name} are not in the cache: give --corpus"
                ) from None
    return load_dataset(name if corpus is None else corpus, run.settings.data)


def _outputs_to_rescore(
    folder: RunFolder, evaluator: Evaluator
) -> dict[tuple[str, int | None], list[str]]:
    from xstyle.systems.controls import control_outputs  # with scikit-learn, slow to import

    dataset, cases = evaluator.dataset, evaluator.cases()
    outputs: dict[tuple[str, int | None], list[str]] = {
        (name, None): [] if name == REAL_TEXT else control_outputs(name, dataset, cases)
        for name in untrained(dataset)
    }
    for entry in folder.manifest["experiments"]:
        system, seed = entry["system"], entry["seed"]
        if system not in UNTRAINED:
            lines = enumerate(folder.records("outputs", system), 1)
            own = [(number, record) for number, record in lines if record["seed"] == seed]
            path = folder.path / "outputs" / f"{system}.jsonl"
            try:
                outputs[system, seed] = line_up(path, own, cases)[0]
            except InputError:
                if not (entry["stale"] and _is_same_corpus(folder, dataset)):
                    raise
                say(f"{label(system, seed)} keeps its scores: it rewrote an earlier corpus.")
    return outputs


def _rescore_experiment(
    folder: RunFolder, evaluator: Evaluator, system: str, seed: int | None, texts: list[str]
) -> None:
    evaluator.notices.clear()
    records = score_outputs(evaluator, system, seed, texts)
    rows = records["scores"]
    # What cannot be computed now, for want of a model or a judge, stays as it was.
    kept = {*NEED_A_MODEL, *evaluator.left_out} - {row["metric"] for row in rows}
    rows += [row for row in folder.seed_records("scores", system, seed) if row["metric"] in kept]
    cases = evaluator.case_records(system, seed)
    cases += keep_metrics(folder.seed_records("cases", system, seed), kept)
    # Each stored output keeps its own scores if a judge is missing now.
    keep_outputs = evaluator.left_out and folder.seed_records("outputs", system, seed)
    notices = [*_earlier_notices(folder, system, seed), *evaluator.notices]
    notices += [_OTHER_DATA] * (not _is_same_corpus(folder, evaluator.dataset))
    outputs = None if keep_outputs else records.get("outputs")
    folder.replace_scores(system, seed, rows, dict.fromkeys(notices), outputs, cases)


def _is_same_corpus(folder: RunFolder, dataset: Dataset) -> bool:
    return bool(dataset.fingerprint == folder.manifest["data"]["checksum"])


def _earlier_notices(folder: RunFolder, system: str, seed: int | None) -> list[str]:
    return [
        notice
        for entry in folder.manifest["experiments"]
        if (entry["system"], entry["seed"]) == (system, seed)
        for notice in entry["notices"]
        if "could not be downloaded" not in notice
    ]
