"""`xstyle bench`: what each benchmark needs, running them, and the table of results."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from xstyle.bench import benchmarks
from xstyle.bench.benchmarks import Ratio
from xstyle.cache import cached_files, find_folder, package_version
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.sources import Sources, corpus_kind
from xstyle.errors import InputError, needs_extra, unknown_name
from xstyle.metrics.personalisation import Trial, draw_trials
from xstyle.plus.persona import BartRewriter
from xstyle.runs.plan import Names, Plan, parse_names
from xstyle.runs.provenance import provenance
from xstyle.settings import Settings
from xstyle.systems.model import Model, build
from xstyle.terminal import aligned, say
from xstyle.training.loop import train

FORMAT = 1
BENCHMARKS = ("goal", "adversarial", "training", "uma", "latency", "decoding", "tuning")
_OF_PERSONA_PLUS = BENCHMARKS[-3:]
_WIDE = {"model.width": 256, "model.heads": 4, "model.feed_forward": 512}  # MSSRNet, Sec. 4.4
_CONDITIONS = {"device": "cpu", "threads": 1}


@dataclass(frozen=True)
class Results:
    """Each benchmark's ratios, and why any other was skipped."""

    corpus: str
    generated: bool
    preset: str
    ratios: Mapping[str, list[Ratio]]
    skipped: Mapping[str, str]

    def to_json(self) -> str:
        facts = provenance()
        facts["packages"] |= {
            n: v for n in ("transformers", "ctranslate2") if (v := package_version(n))
        }
        rows = [
            {"benchmark": name, **ratio._asdict()}
            for name, ratios in self.ratios.items()
            for ratio in ratios
        ]
        setting = {"corpus": self.corpus, "generated": self.generated, "preset": self.preset}
        record = {"format": FORMAT, **setting, **facts, "rows": rows, "skipped": self.skipped}
        return json.dumps(record, indent=1)

    def __str__(self) -> str:
        ratios = [ratio for some in self.ratios.values() for ratio in some]
        table = [("Work", "Against", "Ours", "Theirs", "Ratio", "Target"), *map(_cells, ratios)]
        lines = aligned(table, right=[False] * len(table[0])) if ratios else []
        label = " (generated data)" * self.generated
        title = f"CPU time on one thread: {self.corpus}{label}, preset {self.preset}"
        skips = [f"Skipped {name}: {why}." for name, why in self.skipped.items()]
        return "\n".join([title, *lines, *(r.note for r in ratios if r.note), *skips])


def bench(
    corpus: Sources = "planted-en",
    preset: str = "laptop",
    *,
    only: Names | None = None,
    settings: Mapping[str, Any] | None = None,
    patience: float = 540,
) -> Results:
    """Run the benchmarks. `patience` is how many CPU seconds each side of `goal` may train."""
    names = BENCHMARKS if only is None else parse_names(only)
    for name in names or [""]:
        if name not in BENCHMARKS:
            raise unknown_name("benchmark", name, BENCHMARKS)
    suite = _Suite(corpus, preset, settings or {}, patience)
    ratios, skipped, threads = {}, {}, torch.get_num_threads()
    try:
        with threadpool_limits(1):
            torch.set_num_threads(1)
            for name in names:
                if why := suite.reason_to_skip(name):
                    skipped[name] = why
                else:
                    say(f"Measuring {name}")
                    ratios[name] = getattr(suite, name)()
    finally:
        torch.set_num_threads(threads)
    return Results(suite.dataset.name, suite.dataset.generated, preset, ratios, skipped)


class _Suite:
    """One method for each benchmark."""

    def __init__(
        self, corpus: Sources, preset: str, settings: Mapping[str, Any], patience: float
    ) -> None:
        for name in _CONDITIONS.keys() & settings.keys():
            raise InputError(f"bench always runs on one CPU thread: leave out --set {name}")
        self._plan = Plan(corpus, preset, only=[], overrides={**settings, **_CONDITIONS})
        self._patience, self._has_sentences = patience, corpus_kind(corpus) == "sentences"
        self.dataset = self._plan.dataset
        if len(self.dataset.styles) < 2:
            raise InputError(f"{self.dataset.name} has one style: bench needs a corpus with two")

    def reason_to_skip(self, name: str) -> str | None:
        if name in _OF_PERSONA_PLUS and not self._rewriter:
            return "it times an English persona+; train that on this corpus first"
        if name == "goal" and not self._has_sentences:
            return (
                "it trains for minutes on sentences; run `xstyle bench --corpus yelp --only goal`"
            )
        if name == "uma" and not self._trials:
            return f"{self.dataset.name} has no ten authors with posts in two styles"
        return None

    def goal(self) -> list[Ratio]:
        return [
            benchmarks.time_to_goal(self.dataset, self._plan.settings("mssrnet"), self._patience)
        ]

    def adversarial(self) -> list[Ratio]:
        return self._at_two_widths("mssrnet", benchmarks.adversarial_step)

    def training(self) -> list[Ratio]:
        system = "persona" if self.dataset.has_authors else "mssrnet"
        return self._at_two_widths(system, partial(benchmarks.teacher_forcing, system))

    def decoding(self) -> list[Ratio]:
        assert self._rewriter
        rival = benchmarks.transformers_rival(self._rewriter)
        return benchmarks.batches(self._rewriter, self.dataset.cases("dev"), rival)

    def latency(self) -> list[Ratio]:
        assert self._rewriter
        others = {benchmarks.GENERATE: benchmarks.transformers_rival(self._rewriter)}
        if find_spec("ctranslate2"):
            others["CTranslate2, float32"] = benchmarks.ctranslate2_rival(self._rewriter)
        else:
            say(str(needs_extra("Timing CTranslate2", "ctranslate2", "bench")))
        return benchmarks.latency(self._rewriter, self.dataset.cases("dev"), others)

    def tuning(self) -> list[Ratio]:
        return [benchmarks.tuning(self.dataset, self._plan.settings("persona+"))]

    def uma(self) -> list[Ratio]:
        return benchmarks.uma(self._model("persona"), self._trials)

    @cached_property
    def _trials(self) -> list[Trial]:
        trials = draw_trials(self.dataset, "dev", self._plan.settings().eval.personal_cases)
        return [trial for trial in trials if trial.has_gold]

    def _at_two_widths(
        self, system: str, measure: Callable[[Dataset, Settings], Ratio]
    ) -> list[Ratio]:
        """The preset's size has the target. The papers' shows what overhead costs."""
        settings = self._plan.settings(system)
        ratios = [measure(self.dataset, settings)]
        if self._plan.preset == "laptop":
            ratios.append(measure(self.dataset, settings.updated(_WIDE))._replace(target=None))
        return ratios

    @cached_property
    def _rewriter(self) -> BartRewriter | None:
        """Above `smoke`, it takes too long to be trained here."""
        if not self.dataset.has_authors or not (
            self._plan.preset == "smoke" or find_folder("model", self._key("persona+"))
        ):
            return None
        generator = self._trained("persona+").generator
        return generator if isinstance(generator, BartRewriter) else None

    def _key(self, system: str) -> str:
        return self._plan.experiment(system, 0).keys("cpu").model

    def _model(self, system: str) -> Model:
        model = self._trained(system)
        model.generator.settings = model.settings.updated({"model.beam": 1})
        return model

    def _trained(self, system: str) -> Model:
        """Really trained, so that rewrites have true lengths. A run's cached model will do."""
        key, settings = self._key(system), self._plan.settings(system)
        if folder := find_folder("model", key):
            return Model.load(folder)

        def make() -> dict[str, bytes]:
            say(f"Training {system}, once")
            model, method = build(system, self.dataset, settings, seed=0)
            return train(model, method, self.dataset, 0).model.to_files()

        return Model.from_files(cached_files("bench-model", key, make))


def _cells(ratio: Ratio) -> tuple[str, ...]:
    def share(value: float) -> str:
        return f"{value:.0%}" if ratio.unit == "GFLOP/s" else f"{value:.3g}x"

    bound, target = ">" * ratio.is_lower_bound, ""
    if ratio.target is not None:
        shortfall = "not shown" if ratio.is_lower_bound and ratio.ratio else "missed"
        target = (
            f"{share(ratio.target)}, {'met' if (ratio.ratio or 0) >= ratio.target else shortfall}"
        )
    return (
        ratio.work,
        ratio.against,
        "never" if ratio.ours is None else f"{_figure(ratio.ours)} {ratio.unit}",
        f"{bound}{_figure(ratio.theirs)} {ratio.unit}",
        "-" if ratio.ratio is None else bound + share(ratio.ratio),
        target,
    )


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"
