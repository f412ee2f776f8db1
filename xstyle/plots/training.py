"""Losses and dev scores over training."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from xstyle.plots.theme import plain, system_colour


def training_curves(curves: Mapping[str, pd.DataFrame], names: Sequence[str]) -> Figure:
    """One panel per logged name and one line per system. Shading marks the adversarial phase."""
    curves = {system: _generator_steps(curve) for system, curve in curves.items()}
    logged = [name for name in names if any(name in set(c["name"]) for c in curves.values())]
    figure = Figure(figsize=(0.8 + 2.7 * max(2, len(logged)), 3), layout="constrained")
    panels = figure.subplots(1, max(1, len(logged)), squeeze=False)[0]
    for axes, name in zip(panels, logged, strict=False):
        for system, curve in curves.items():
            points = curve[curve["name"] == name]
            marker = "o" if len(points) < 12 else ""
            look = {"marker": marker, "color": system_colour(system), "label": plain(system)}
            axes.plot(points["step"], points["value"], **look)
        first = next(iter(curves.values()))
        is_adversarial = first["phase"] == "adversarial"
        if is_adversarial.any() and not is_adversarial.all():
            limits = axes.get_xlim()
            start = first["step"][~is_adversarial].max()
            axes.axvspan(start, first["step"].max(), color="#00000012", linewidth=0)
            axes.set_xlim(limits)
        axes.set(title=name, xlabel="generator step")
    panels[0].set_ylabel("score" if names[0].startswith("dev") else "loss (nats)")
    if logged:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _generator_steps(curve: pd.DataFrame) -> pd.DataFrame:
    """Close the gap in which the discriminator trains alone."""
    is_alone = curve["phase"] == "discriminator"
    if not is_alone.any():
        return curve
    end, rest = curve["step"][is_alone].max(), curve[~is_alone]
    start = max(rest["step"][rest["step"] < end], default=0)
    return rest.assign(step=rest["step"] - (end - start) * (rest["step"] > end))
