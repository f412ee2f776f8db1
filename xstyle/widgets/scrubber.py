"""Move through training, and read the same posts' rewrites beside the losses."""

from collections.abc import Sequence

from ipywidgets import Dropdown, SelectionSlider

from xstyle import display
from xstyle.live import is_live
from xstyle.plots.training import training_curves
from xstyle.runs.run import Run
from xstyle.widgets.panel import panel

_LOSSES = ("self", "style", "text polarity", "discriminator", "text gap")
_POSTS = 3


def scrubber(run: Run, systems: Sequence[str]) -> None:
    """Offer those of `systems` that the run includes."""
    snapshots = {name: run.snapshots(name) for name in run.require(systems)}
    steps = {name: sorted(set(table["step"])) for name, table in snapshots.items() if len(table)}
    if not steps:
        display.note("This run has no training to move through.")
        return
    system = Dropdown(description="system", options=list(steps))
    checkpoint = SelectionSlider(description="checkpoint", options=[0], continuous_update=False)

    def offer(_: object = None) -> None:
        checkpoint.options = range(1, 1 + len(steps[system.value]))

    def view(system: str, checkpoint: int) -> None:
        # A new system is drawn once before its own checkpoints are on offer.
        step, curves = steps[system][min(checkpoint, len(steps[system])) - 1], run.curves(system)
        logged = [name for name in _LOSSES if name in set(curves["name"])][:3]
        display.figure(training_curves({system: curves}, logged or _LOSSES, at=step))
        shown = snapshots[system][snapshots[system]["step"] == step].head(_POSTS)
        display.rewrites(shown[["target_style", "source", "output"]])

    system.observe(offer, "value")
    offer()
    panel({"system": system, "checkpoint": checkpoint}, view)
    if not is_live():  # a still cannot be moved, so follow one post for as long as it changes
        table = snapshots[system.value].groupby("step").head(1)
        table.insert(0, "checkpoint", range(1, 1 + len(table)))
        table = table[table["output"] != table["output"].shift()]
        display.rewrites(table[["checkpoint", "source", "output"]])
