"""Controls above a view that follows them.

Type a post, choose a voice, and watch a model rewrite it.

Move through training, and read the same posts' rewrites beside the losses.

Things to play with in a notebook. Where nobody is there to play, each shows a still.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import signature
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import clear_output
from IPython.display import display as show_widget
from ipywidgets import Checkbox, Dropdown, FloatSlider, SelectionSlider, Textarea, ValueWidget

from xstyle.analysis.probes import WithStyleVectors, first_case, has_gate, style_strengths, trace
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Request
from xstyle.course import display
from xstyle.errors import InputError
from xstyle.plots.papers import attention_map, gate_bars, token_strengths
from xstyle.plots.scores import training_curves
from xstyle.runs.run import Run
from xstyle.settings import LONGEST_HISTORY
from xstyle.systems.model import Model
from xstyle.systems.table import OWN, SYSTEMS
from xstyle.terminal import is_live

_STILL = "A still picture. Run this cell in JupyterLab to move the controls."


def panel(controls: Mapping[str, ipywidgets.ValueWidget], view: Callable[..., None]) -> None:
    """Call `view` with the controls that it names, now and whenever their values change."""

    def values() -> dict[str, Any]:
        return {name: controls[name].value for name in signature(view).parameters}

    def show() -> None:
        try:
            view(**values())
        except InputError as error:
            display.note(str(error))

    if not is_live():
        display.note(_STILL)
        display.table(pd.Series(dict(map(_setting, controls.values())), name="set to"))
        show()
        return
    output, drawn = ipywidgets.Output(), dict[str, Any]()

    def draw(_: object = None) -> None:
        if values() == drawn:  # one control may set another, and both then report
            return
        drawn.update(values())
        with output:
            clear_output(wait=True)
            show()

    for control in controls.values():
        control.layout.width, control.style.description_width = "min(48em, 95%)", "7em"
        control.observe(draw, "value")
    show_widget(ipywidgets.VBox([*controls.values(), output]))
    draw()


def _setting(control: ipywidgets.ValueWidget) -> tuple[str, str]:
    first, *rest = str(getattr(control, "label", None) or control.value).split("\n")
    return control.description, first + (f" (+{len(rest)})" if rest else "")


OWN_HISTORY = "(paste a history below)"
_LONGEST_DRAWN = 60  # tokens


def playground(run: Run) -> None:
    """Offer the trained systems whose code is at hand, or else train the run's first."""
    at_hand = [name for name in run.systems if name in SYSTEMS | OWN]
    systems = [name for name in at_hand if name in run.trained] or run.require(at_hand[:1])
    if not systems:
        display.note('This run has no model to play with: run.add("persona") trains one.')
        return
    if len(run.dataset.styles) == 1:
        display.note("The playground needs posts in two styles. Try run.model(NAME).transfer.")
        return
    load = cache(run.model)

    def view(
        system: str, post: str, target: str, history: str, strength: float, shorten: bool
    ) -> None:
        model = load(system)
        posts = tuple(filter(model.tokens, history.splitlines()))
        show_rewrite(model, Request(post, target, posts), strength, shorten)

    panel(controls(run.dataset, systems), view)


def controls(dataset: Dataset, systems: list[str]) -> dict[str, ValueWidget]:
    """Choosing an author fills in their history, and editing that makes it one's own."""
    case = first_case(dataset)
    target = Dropdown(description="rewrite for", options=dataset.styles, value=case.target)
    authors = sorted(
        {name for style in dataset.styles for name in dataset.histories.authors(style)}
    )
    author = Dropdown(description="author", options=[OWN_HISTORY, *authors])
    history = Textarea(description="history", rows=5, continuous_update=False)
    history.placeholder = "Earlier posts on that platform, one on each line, oldest first"

    def posts_of_author() -> str:
        posts = dataset.histories.of(author.value, target.value, LONGEST_HISTORY)
        return "\n".join(" ".join(post.text.split()) for post in posts)

    def on_choice(_: object) -> None:
        if author.value != OWN_HISTORY or history.value == filled[0]:
            filled[0] = posts_of_author()
            history.value = filled[0]

    def on_edit(_: object) -> None:
        if history.value != filled[0]:
            author.value = OWN_HISTORY

    filled = [""]  # what the last choice put there
    author.observe(on_choice, "value")
    target.observe(on_choice, "value")
    history.observe(on_edit, "value")
    author.value = case.voice or OWN_HISTORY
    return {
        "system": Dropdown(description="system", options=systems),
        "post": Textarea(case.example.text, description="post", rows=3, continuous_update=False),
        "target": target,
        "author": author,
        "history": history,
        "strength": FloatSlider(
            0.5, max=1, step=0.05, description="strength", continuous_update=False
        ),
        "shorten": Checkbox(description="shorten to a single post"),
    }


def show_rewrite(model: Model, request: Request, strength: float, shorten: bool = False) -> None:
    """The edits, then whatever this kind of model can show of how it made them."""
    if not request.text.strip():
        display.note("Type a post, then click outside its box.")
        return
    dial = strength if model.generator.has_strength else None
    output = model.transfer(
        request.text, request.target, request.history, strength=dial, shorten=shorten
    )
    display.rewrites(pd.DataFrame({"source": [request.text], "output": [output]}))
    if output.notices:
        display.note("\n".join(output.notices))
    if len(output.parts) > 1:
        numbers = pd.RangeIndex(1, len(output.parts) + 1, name="part")
        display.table(pd.Series(output.parts, numbers.astype(str), name="as a thread"))
    if remarks := _remarks(model, request):
        display.note(" ".join(remarks))
    if (
        not 0
        < len(model.tokens(request.text))
        <= min(_LONGEST_DRAWN, model.generator.profile.longest)
    ):
        display.note("The pictures are drawn for a post with words, and no longer than usual.")
    elif has_gate(model) and request.history:
        _show_trace(model, request, dial, output)
    elif isinstance(model.generator, WithStyleVectors):
        source = next(style for style in model.styles if style != request.target)
        if len(model.styles) > 2:
            display.note(f"The picture takes the post's own style to be {source}.")
        strengths = style_strengths(model, request.text, source, request.target)
        display.figure(token_strengths([strengths]))


def _show_trace(model: Model, request: Request, strength: float | None, output: str) -> None:
    try:
        seen = trace(model, request, strength)
    except InputError as error:  # a user's own method may merge its history
        display.note(str(error))
        return
    if model.rewrite([request], strength=strength)[0].text != output:
        display.note("The pictures show the model's own rewrite, before the guard changed it.")
    display.figure(attention_map(seen.attention))
    display.figure(gate_bars(seen.steps))


def _remarks(model: Model, request: Request) -> list[str]:
    tokens, profile = model.tokens(request.text), model.generator.profile
    unknown = sum(token not in profile.vocabulary for token in tokens)
    remarks = {
        f"{model.system} has no strength dial.": not model.generator.has_strength,
        f"{model.system} reads no history.": not model.uses_history and request.history,
        "With no history, there is no attention to show.": has_gate(model) and not request.history,
        "It knows few of these words, so expect little.": (2 * unknown > len(tokens)),
    }
    return [remark for remark, applies in remarks.items() if applies]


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


__all__ = ["playground", "scrubber"]
