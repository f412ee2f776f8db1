"""What `xstyle score` found: as a table, as JSON and as a DataFrame."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xstyle.metrics.evaluator import Difference
from xstyle.metrics.rows import ALL, Row, results_document
from xstyle.terminal import aligned

if TYPE_CHECKING:
    from pandas import DataFrame

_HEADLINE = ("joint", "accuracy", "self_bleu", "ref_bleu", "perplexity", "unchanged")


@dataclass(frozen=True)
class Scores:
    """`rows` come best `joint` first. `judges` holds the judges' own scores on real posts, and
    `differences` each later system's paired test against the first."""

    rows: list[Row]
    judges: list[Row]
    differences: dict[str, list[Difference]]
    notices: list[str]

    def __str__(self) -> str:
        """One system in full, or several side by side."""
        systems = _by_system(self.rows)
        several = len(systems) > 1
        table = self._leaderboard(systems) if several else self._details(self.rows)
        shown = table[0] if several else [line[0] for line in table]
        signatures = dict.fromkeys(row.signature for row in self.rows if row.metric in shown)
        lines = aligned(table, right=[place > 0 for place in range(len(table[0]))])
        return "\n".join([*lines, "", "Signatures:", *signatures])

    def to_json(self) -> str:
        differences = {
            name: [difference._asdict() for difference in found]
            for name, found in self.differences.items()
        }
        extras = {"judges": [row.to_record() for row in self.judges], "differences": differences}
        return json.dumps({**results_document(self.rows), **extras, "notices": self.notices})

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows, columns=Row._fields).astype({"seed": "Int64"})

    def _details(self, rows: Sequence[Row]) -> list[list[str]]:
        directions = list(dict.fromkeys(row.direction for row in rows if row.direction != ALL))
        values = {(row.metric, row.direction): _number(row.value) for row in rows}
        real = {row.metric: _number(row.value) for row in self.judges if row.direction == ALL}
        title = rows[0].system if rows else "no metric applies"
        table = [[title, ALL, "95% interval", "n", *directions, "real posts"]]
        for row in rows:
            if row.direction == ALL:
                apart = [values.get((row.metric, direction), "-") for direction in directions]
                overall = [_number(row.value), _interval(row), str(row.n)]
                table.append([row.metric, *overall, *apart, real.get(row.metric, "")])
        return table

    def _leaderboard(self, systems: Mapping[str, Mapping[str, Row]]) -> list[list[str]]:
        present = list(next(iter(systems.values())))
        metrics = [name for name in _HEADLINE if name in present] or present
        lead = metrics[0]
        table = [["system", lead, "95% interval", "p", *metrics[1:]]]
        for name, rows in {**systems, **_by_system(self.judges)}.items():
            values = [_number(rows[metric].value) if metric in rows else "-" for metric in metrics]
            tests = [found for found in self.differences.get(name, ()) if found.metric == lead]
            interval = _interval(rows[lead]) if lead in rows else "-"
            p_value = f"{tests[0].p_value:.3f}" if tests else "-"
            table.append([name, values[0], interval, p_value, *values[1:]])
        return table


def label(system: str, seed: int | None) -> str:
    return system if seed is None else f"{system} (seed {seed})"


def _by_system(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    systems: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        if row.direction == ALL:
            systems[label(row.system, row.seed)][row.metric] = row
    return systems


def _number(value: float) -> str:
    return f"{value:.3f}" if abs(value) <= 1 else f"{value:.2f}"


def _interval(row: Row) -> str:
    return f"[{_number(row.low)}, {_number(row.high)}]"
