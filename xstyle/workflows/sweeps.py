"""`xstyle sweep`: a grid of settings and seeds. Each point of the grid is an ordinary run."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from xstyle.cache import in_use, note_use
from xstyle.corpus.sources import Sources
from xstyle.errors import InputError, TrainingError
from xstyle.files import check_replaceable, json_bytes, write_files
from xstyle.metrics.catalogue import METRICS, choose_metrics
from xstyle.report.sweeps import (
    FILES,
    FORMAT,
    POINTS,
    SWEEP,
    Sweep,
    finished_rows,
    point_label,
)
from xstyle.runs.experiments import run_experiment
from xstyle.runs.folder import MANIFEST, Outcome, RunFolder
from xstyle.runs.plan import Experiment, Names, Plan, Seeds, default_folder
from xstyle.runs.workers import Workers, deadline
from xstyle.settings import DEVICES
from xstyle.terminal import duration, say

_MOST_POINTS = 200  # each holds its folder's lock, and a process may open few files


class _Point(NamedTuple):
    """One combination of the varied settings, and its run."""

    settings: dict[str, Any]  # the varied ones, as a manifest may hold them
    plan: Plan
    folder: RunFolder
    failed: dict[str, str]  # system -> why


class _Job(NamedTuple):
    point: int
    experiment: Experiment


def sweep(
    system: Names,
    corpus: Sources,
    preset: str = "laptop",
    *,
    grid: Mapping[str, Iterable[Any]],
    seeds: Seeds = 0,
    by: str = "joint",
    settings: Mapping[str, Any] | None = None,
    out: Path | str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    max_seconds: float | None = None,
    force: bool = False,
) -> Sweep:
    """Train one or more systems at every combination of the values in `grid`, with every seed.

    The mean of `by` on the dev split chooses each system's settings. `settings` hold throughout.
    A tie goes to the earlier point. Nothing is chosen if the grid changes the data or the judges,
    as the scores then do not compare. The same call carries on after a stop, and a larger grid
    computes only what is new.
    """
    workers = Workers(jobs, cluster, deadline(max_seconds))
    if METRICS[choose_metrics([by])[0]].better == "neither":
        raise InputError(f"neither a higher nor a lower {by} is better: choose by another metric")
    plans: list[Plan] = []
    for point in _combinations(grid, settings or {}):
        plan = Plan(corpus, preset, seeds=seeds, only=system, overrides=point)
        if all(plan.overrides != other.overrides for other in plans):  # such as 1e-3 and 0.001
            plans.append(plan)
    with in_use(), ExitStack() as stack:
        for plan in plans:
            # One copy of the corpus in memory, and not one for each point.
            plan.share_dataset(next(p for p in plans if p.dataset_key == plan.dataset_key))
            _check_plan(plan)
        usual = default_folder(corpus, preset)
        words = ["sweep", usual.name, *plans[0].systems, *grid]
        path = Path(out or usual.with_name(_slug("-".join(words))))
        _check_folder(path, force)
        points = [_point(path, plan, list(grid)) for plan in plans]
        for each in points:
            stack.enter_context(each.folder.reserved(each.plan))
            stack.enter_context(each.folder.timed())
        _write_description(path, points, by, force)
        _compute(points, workers, path)
        _write_description(path, points, by, force)
        found = Sweep(path)
        write_files({path / name: data for name, data in found.files().items()}, force=force)
    for notice in found.notices:
        say(f"Note: {notice}")
    return found


def _combinations(
    grid: Mapping[str, Iterable[Any]], fixed: Mapping[str, Any]
) -> list[dict[str, Any]]:
    example = "such as --vary train.rate=1e-4,1e-3, or grid={'train.rate': [1e-4, 1e-3]}"
    if not isinstance(grid, Mapping) or not grid:
        raise InputError(f"a sweep needs a setting and its values, {example}")
    axes = []
    for name, values in grid.items():
        axes.append(
            [] if isinstance(values, str) or not isinstance(values, Iterable) else [*values]
        )
        if not axes[-1]:
            raise InputError(f"{name} has no list of values: give one, {example}")
        if name in fixed:
            raise InputError(f"{name} is both varied and fixed: leave out one of the two")
    if (size := math.prod(map(len, axes))) > _MOST_POINTS:
        raise InputError(f"the grid has {size:,} points: split it into sweeps of {_MOST_POINTS}")
    return [{**fixed, **dict(zip(grid, each, strict=True))} for each in itertools.product(*axes)]


def _check_plan(plan: Plan) -> None:
    name = plan.dataset.name
    for system in plan.skipped:
        raise InputError(f"{system} reads histories, and {name} names no authors: leave it out")
    if not plan.systems:
        raise InputError("a sweep needs a system that has settings, such as persona: name one")
    if len(plan.dataset.styles) < 2 or not plan.dataset.dev:
        raise InputError(f"{name} has no dev posts in two styles to choose on: give more posts")


def _check_folder(path: Path, force: bool) -> None:
    if path.is_file() or (path / MANIFEST).exists():
        kind = "a file" if path.is_file() else "a run"
        raise InputError(f"{path} is {kind}: give the sweep a folder of its own with --out")
    for name in (SWEEP, *FILES):
        check_replaceable(path / name, force=force)


def _point(path: Path, plan: Plan, varied: list[str]) -> _Point:
    settings = {name: plan.overrides[name] for name in varied}
    digest = hashlib.sha256(json.dumps(plan.overrides).encode()).hexdigest()[:6]
    name = _slug(point_label(dict(sorted(settings.items()))))
    return _Point(settings, plan, RunFolder(path / POINTS / f"{name}-{digest}"), {})


def _slug(text: str) -> str:
    return re.sub(r"[^\w.+=-]+", "_", text)[:70]


def _write_description(path: Path, points: list[_Point], by: str, force: bool) -> None:
    plan = points[0].plan
    listed = [
        {"settings": each.settings, "folder": each.folder.path.name, "failed": each.failed}
        for each in points
    ]
    described = {"format": FORMAT, "systems": plan.systems, "seeds": plan.seeds, "by": by}
    write_files({path / SWEEP: json_bytes(described | {"points": listed})}, force=force)


def _compute(points: list[_Point], workers: Workers, path: Path) -> None:
    """All points share one pool. Seeds go last, so that a first look at every point comes soon."""
    plan, missing = points[0].plan, {}
    for seed, system, (number, point) in itertools.product(
        plan.seeds, plan.systems, enumerate(points)
    ):
        experiment = point.plan.experiment(system, seed)
        if not (point.folder.holds(experiment) and finished_rows(point.folder, system, [seed])):
            missing[f"{experiment.label}, {point_label(point.settings)}"] = _Job(number, experiment)
            note_use(*(key for device in DEVICES for key in experiment.keys(device)))
    total = len(points) * len(plan.systems) * len(plan.seeds)
    say(f"{len(points)} points, {total} experiments, {len(missing)} left to do, into {path}")

    def store(job: _Job, outcome: Outcome | str) -> str:
        if isinstance(outcome, str):
            points[job.point].failed[job.experiment.system] = outcome
            return "failed"
        points[job.point].folder.store(job.experiment, outcome)
        seconds = outcome.facts["seconds"]
        return f"done in {duration(sum(seconds.values()))}" if seconds else "from the cache"

    threads = max(point.plan.settings().threads for point in points)
    workers.run(_on_dev_and_test, missing, store, threads)


def _on_dev_and_test(job: _Job) -> Outcome | str:
    """One job, so that workers without a shared disk train once. A failure gives its reason."""
    try:
        dev = run_experiment(replace(job.experiment, split="dev"))
    except TrainingError as error:
        return str(error)
    test = run_experiment(job.experiment)
    both = {kind: dev.records[kind] + test.records[kind] for kind in ("scores", "cases")}
    spent = dev.facts["seconds"], test.facts["seconds"]
    seconds = {stage: sum(each.get(stage, 0) for each in spent) for stage in spent[0] | spent[1]}
    return Outcome(test.records | both, test.model, test.facts | {"seconds": seconds})
