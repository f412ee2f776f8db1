"""The benchmarks' results, as a table or as JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from xstyle.cache import package_version
from xstyle.runs.provenance import provenance
from xstyle.speed.timing import Ratio
from xstyle.terminal import aligned

FORMAT = 1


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
