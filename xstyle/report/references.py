"""What two manifests disagree on, and what became slower or larger.

The scores of our runs on real corpora, which come with the package.

The headline scores of past runs, one line for each in `past-runs.jsonl`.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

import xstyle
from xstyle.files import encode, write_atomically
from xstyle.metrics.catalogue import ALL
from xstyle.report.tables import PERSONALISATION, TRANSFER, leaderboard
from xstyle.runs.folder import HISTORY, MANIFEST
from xstyle.runs.plan import NAMING_SETTINGS, Manifest, origin
from xstyle.runs.run import Run, open_run
from xstyle.terminal import duration

# Shared machines easily vary by half, so only more than that is worth a warning.
_SLOWER, _SLOWER_SECONDS = 2, 30
_LARGER, _LARGER_MEGABYTES = 1.5, 300
_MOST_MODULES = 12


def differences(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    found = {
        "data": _changes(*(_data(manifest) for manifest in (old, new))),
        "settings": _changes(*(_settings(manifest) for manifest in (old, new))),
        "code": _code(old, new),
        "packages": _changes(old["packages"], new["packages"]),
        "machine": _changes(old["machine"], new["machine"]),
    }
    return {kind: changes for kind, changes in found.items() if changes}


def growth(old: Manifest, new: Manifest) -> Iterator[str]:
    """Times count only where both runs did the work, and neither took it from the cache."""
    before, after = _seconds(old), _seconds(new)
    shared = {name: (before[name], after[name]) for name in after if name in before}
    slower = {name: pair for name, pair in shared.items() if _is_slower(*pair)}
    totals = sum(then for then, _ in shared.values()), sum(now for _, now in shared.values())
    if len(slower) != 1 and _is_slower(*totals):  # one warning for a slower machine, not fifty
        slower = {"the work that both runs did": totals}
    for name, (then, now) in slower.items():
        yield f"time: {name} took {duration(now)}, up from {duration(then)}"
    then, now = _megabytes(old), _megabytes(new)
    if then and now > max(_LARGER * then, then + _LARGER_MEGABYTES):
        yield f"memory: a worker needed {now:,} MB, up from {then:,} MB"


def without_names(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A reference withholds the options that name people. Their effect shows in the data."""
    return {name: value for name, value in settings.items() if name not in NAMING_SETTINGS}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} was {old.get(name, 'absent')}, now {new.get(name, 'absent')}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _data(manifest: Manifest) -> dict[str, Any]:
    data = manifest["data"]
    sizes = {f"{split} posts": count for split, count in data["posts"].items()}
    return {"checksum": data["checksum"], "styles": ", ".join(data["styles"]), **sizes}


def _settings(manifest: Manifest) -> dict[str, Any]:
    identity, values = manifest["identity"], without_names(manifest["settings"])
    return {"preset": identity["preset"], "starting model": identity["start_from"], **values}


def _code(old: Manifest, new: Manifest) -> list[str]:
    changes = _changes(old["code"], new["code"])
    if changes and "modules" in old and "modules" in new:
        before, after = old["modules"], new["modules"]
        names = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
        more = f" and {len(names) - _MOST_MODULES} more" if len(names) > _MOST_MODULES else ""
        changes += [f"in {', '.join(names[:_MOST_MODULES])}{more}"] if names else []
    return changes


def _seconds(manifest: Manifest) -> dict[str, float]:
    """The longest that each stage took for any seed."""
    seconds: dict[str, float] = {}
    for entry in manifest["experiments"]:
        for stage, time in ({} if entry.get("stale") else entry["seconds"]).items():
            name = f"the {stage} of {entry['system']}"
            seconds[name] = max(time, seconds.get(name, 0))
    notebooks = manifest["notebooks"].items()
    return seconds | {f"notebook {name}": entry["seconds"] for name, entry in notebooks}


def _is_slower(then: float, now: float) -> bool:
    return now > max(_SLOWER * then, then + _SLOWER_SECONDS)


def _megabytes(manifest: Manifest) -> int:
    working = (entry for entry in manifest["experiments"] if "model" in entry["seconds"])
    return max((entry["worker_peak_megabytes"] for entry in working), default=0)


STUDIES, STUDIES_FORMAT = "studies.json", 1


def reference_folder(corpus: str) -> Path:
    """In an installed package, or else in the checkout."""
    package = Path(xstyle.__file__).parent
    installed = package / "reference" / corpus
    return installed if installed.is_dir() else package.parent / "runs" / "reference" / corpus


def reference_run(corpus: str) -> Run:
    return open_run(reference_folder(corpus))


def reference_results(corpus: str) -> pd.DataFrame:
    return reference_run(corpus).results()


def reference_for(run: Run) -> Run | None:
    """Ours on a run's corpus. A user's own corpus may have the name of one, and has none."""
    data = run.manifest["data"]
    if not (reference_folder(data["name"]) / MANIFEST).is_file():
        return None
    stored = reference_run(data["name"])
    is_same_data = stored.manifest["data"]["checksum"] == data["checksum"]
    return stored if is_same_data or origin(run.manifest) != "private" else None


def beside_references(
    results: pd.DataFrame,
    corpora: Sequence[str],
    metrics: Sequence[str],
    systems: Sequence[str] | None = None,
    intervals: bool = False,
) -> pd.DataFrame:
    """Systems down, and for each metric a run's score beside our stored ones on real text."""
    sides = {"this run": results, **{name: reference_results(name) for name in corpora}}
    tables = {side: leaderboard(rows, metrics, intervals=intervals) for side, rows in sides.items()}
    columns = {
        f"{name}: {side}": table[name]
        for metric in metrics
        for side, table in tables.items()
        for name in table
        if name.split()[0] == metric
    }
    joined = pd.DataFrame(columns).rename_axis("system")
    return joined.reindex(systems or tables["this run"].index).dropna(how="all")


def reference_analysis(corpus: str) -> dict[str, Any]:
    """Notebook 02's tables, as computed on a real corpus."""
    return dict(json.loads((reference_folder(corpus) / "analysis.json").read_bytes()))


def reference_table(corpus: str, name: str) -> pd.DataFrame:
    """A table that `benchmarks/studies.py` wrote, indexed by its first column."""
    document = json.loads((reference_folder(corpus) / STUDIES).read_bytes())
    table = pd.DataFrame(document["tables"][name])
    return table.set_index(table.columns[0])


FORMAT = 1
_METRICS = (*TRANSFER, *PERSONALISATION)
_MOST_RUNS = 60  # to plot

Line = dict[str, Any]


def remember(run: Run, systems: Collection[str], seeds: Collection[int]) -> None:
    """Add this command's scores, unless it merely found those of the last one."""
    results, manifest = run.results(), run.manifest
    rows = results[(results["direction"] == ALL) & results["metric"].isin(_METRICS)]
    rows = rows[rows["system"].isin(systems) & rows["seed"].isin(seeds)]
    scores: dict[str, dict[str, float]] = {}
    for key, some in rows.groupby(["signature", "system"]):
        scores.setdefault(key[0], {})[key[1]] = round(float(some["value"].mean()), 5)
    lines = _read(run.path / HISTORY)
    is_repeat = lines and lines[-1]["scores"] == scores and not manifest["models"]["trained"]
    if scores and not is_repeat:
        line = {
            "format": FORMAT,
            "started": manifest["timings"]["started"],
            "identity": _identity(run),
            "source": manifest["code"]["source"],
            "seeds": list(seeds),
            "scores": scores,
        }
        text = "".join(json.dumps(each) + "\n" for each in (*lines, line))
        write_atomically(run.path / HISTORY, encode(text))


def past_scores(run: Run) -> pd.DataFrame:
    """Rows of started, system, metric and value, from this folder and its like beside it."""
    own = _read(run.path / HISTORY)
    lines: dict[str, Line] = {}
    if own:
        beside = run.path.resolve().parent.glob(f"*/{HISTORY}")
        for line in (*(line for path in sorted(beside) for line in _read(path)), *own):
            if line["identity"] == own[-1]["identity"] and line["started"] <= own[-1]["started"]:
                lines[line["started"]] = line
    results = run.results()
    metrics = dict(zip(results["signature"], results["metric"], strict=True))
    rows = [
        (started, system, metrics[signature], value)
        for started in sorted(lines)[-_MOST_RUNS:]
        for signature, values in lines[started]["scores"].items()
        if signature in metrics and metrics[signature] in _METRICS
        for system, value in values.items()
    ]
    rows.sort(key=lambda row: _METRICS.index(row[2]))
    return pd.DataFrame(rows, columns=["started", "system", "metric", "value"])


def _identity(run: Run) -> str:
    """Preset and overrides, but for those that name people. Signatures tell the data."""
    identity = run.manifest["identity"]
    overrides = without_names(identity["overrides"])
    text = json.dumps([identity["preset"], overrides, identity["start_from"]], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read(path: Path) -> list[Line]:
    """A damaged line costs one point of a plot, which is no reason to fail a run."""
    lines = []
    with suppress(OSError):
        for text in path.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                line = json.loads(text)
                if line["format"] == FORMAT and {"started", "identity", "scores"} <= set(line):
                    lines.append(line)
    return lines
