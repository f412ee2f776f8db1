"""The course's two widgets: the playground, which rewrites a post, and the training scrubber.

Each is a set of controls above a view that follows them. The view lives in a widget and never in
the cell's output, so a saved notebook holds nothing that a person typed. Where nobody is there to
use the controls, as under papermill, the view is shown once as ordinary output.
"""

import base64
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display as show_output
from ipywidgets import (
    HTML,
    Button,
    Checkbox,
    Dropdown,
    FloatSlider,
    GridBox,
    HBox,
    IntSlider,
    SelectionSlider,
    Textarea,
    VBox,
    Widget,
)
from markupsafe import Markup
from matplotlib.figure import Figure

from xstyle.analysis.probes import WithStyleVectors, first_case, history_attention, style_strengths
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Histories, Request
from xstyle.corpus.rewrite import Rewrite
from xstyle.course import display
from xstyle.errors import InputError
from xstyle.plots.scores import training_curves
from xstyle.plots.theme import figure_bytes
from xstyle.report.tables import glossed_edits_html, glossed_html, table_html
from xstyle.runs.folder import MANIFEST
from xstyle.runs.run import Run, open_run
from xstyle.settings import LONGEST_HISTORY
from xstyle.systems.model import Model, load_model
from xstyle.systems.table import OWN, PROMPTED, SYSTEMS
from xstyle.terminal import is_live, waiting
from xstyle.text.platforms import PLATFORMS
from xstyle.training.generator import DEFAULT_STRENGTH, Generator, TextGenerator

__all__ = ["playground", "scrubber"]

OWN_POSTS = "(my own posts)"
_LONGEST_POST = 3000  # characters
_ALTERNATIVES, _MOST_ALTERNATIVES = 2, 5
_RANKED = 5  # rows in a table of weights
_CACHED_ANSWERS = 64
_LOSSES = ("self", "style", "text polarity", "discriminator", "text gap")
_FOLLOWED_POSTS = 3

_STILL = "A still picture. Run this cell in JupyterLab to move the controls."
_RUN_THIS_CELL = "If no controls appear below, run this cell."
_PRIVACY = (
    "JupyterLab saves nothing that you paste here, unless its setting “Save Widget State "
    "Automatically” is on. Colab may save it in the notebook."
)
_BUSY = '<span role="status"><progress></progress> Working…</span>'
_COLUMNS = "repeat(auto-fit, minmax(min(22em, 100%), 1fr))"
# JupyterLab puts "model not found" in the place of a widget whose kernel has gone. The first rule
# hides that, and leaves the line that says to run the cell.
_STYLE = Markup("""<style>
.jp-OutputArea:has(.xstyle-panel-note) .jp-OutputArea-output.jupyter-widgets:not(:has(*)) {
  display: none }
.xstyle-panel .widget-html-content { line-height: 1.45 !important; min-width: 0;
  overflow-wrap: break-word }
.xstyle-panel ::placeholder { color: inherit !important; opacity: .75 }
</style>""")
# With the first class, JupyterLab styles a table in a widget as it does any other.
_VIEW = 'class="jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore" style="padding:0"'
_HEADING = Markup('<div style="margin:.8em 0 .2em"><b>{}</b></div>')
_PLAIN = Markup(
    "<details><summary><small>As plain text, to copy</small></summary>"
    '<div style="white-space:pre-wrap">{}</div></details>'
)
_BAR = Markup(
    '<div style="white-space:nowrap;width:6em;background:linear-gradient(to right,'
    'rgba(0,114,178,.35) {0:.0%},transparent 0)">{1:.1%}</div>'
)

Source = Run | Model | str | os.PathLike[str]


def playground(*sources: Source) -> None:
    """Rewrite a post under one history or two, with any of these runs, models and folders.

    The first run supplies the authors. A run that has trained nothing trains its first system.
    """
    try:
        loaders, dataset = _gather(sources)
    except InputError as error:
        display.note(str(error))
        return
    if not loaders:
        display.note('There is no model to play with: run.add("persona") trains one.')
        return
    with waiting("Loading the model"):
        panel = Playground(loaders, dataset)
    panel.show(_PRIVACY)


def scrubber(run: Run, systems: Sequence[str]) -> None:
    """Move through the training of those of `systems` that the run includes."""
    snapshots = {name: run.snapshots(name) for name in run.require(systems)}
    stops = {name: changing_rewrites(table) for name, table in snapshots.items() if len(table)}
    if not stops:
        display.note("This run has no training to move through.")
        return
    panel = Scrubber(stops, {name: run.curves(name) for name in stops})
    if is_live():
        panel.show()
        return
    # A still cannot be moved, so it follows one post for as long as that changes.
    system, table = next(iter(stops.items()))
    display.note(_STILL)
    display.figure(panel.figure(system, table.index[0]))
    (target, source), outputs = next(iter(table.items()))
    rows = {"stop": range(1, len(table) + 1), "target_style": target, "source": source}
    followed = pd.DataFrame(rows | {"output": list(outputs)})
    display.rewrites(followed[followed["output"] != followed["output"].shift()])


def changing_rewrites(snapshots: pd.DataFrame) -> pd.DataFrame:
    """The rewrites that change most often in training, at the steps where one of them changes.

    There is a row for each step, and a column for each target style and source.
    """
    table = snapshots.pivot_table("output", "step", ["target_style", "source"], "last", sort=False)
    table = table.sort_index()
    changes = (table != table.shift()).iloc[1:].sum()
    chosen = changes[changes > 0] if changes.any() else changes
    table = table[chosen.nlargest(_FOLLOWED_POSTS).index]
    return table[(table != table.shift()).any(axis=1)]


def rewrite_html(model: Model, request: Request, rewrite: Rewrite) -> Markup:
    """A rewrite as tracked changes, with the guard's notices and the thread."""
    parts = [_HEADING.format("Rewrite"), glossed_edits_html(request.text, rewrite)]
    if rewrite != request.text:
        parts.append(_PLAIN.format(rewrite.strip()))
    if rewrite.notices:
        parts += [_HEADING.format("Notices"), display.note_html("\n".join(rewrite.notices))]
    if len(rewrite.parts) > 1:
        parts += [_HEADING.format("As a thread"), _numbered(map(glossed_html, rewrite.parts))]
    tokens, profile = model.tokens(request.text), model.generator.profile
    unknown = sum(token not in profile.vocabulary for token in tokens)
    if isinstance(model.generator, Generator) and 2 * unknown > len(tokens):
        parts.append(_remark("This model knows few of these words, so expect little."))
    return Markup().join(parts)


def explanation_html(model: Model, request: Request, output: str) -> Markup:
    """The history posts that a model attends to, or for MSSRNet the tokens that carry the style."""
    if model.system == PROMPTED:
        return Markup()
    if not 0 < len(model.tokens(request.text)) <= model.generator.profile.longest:
        return _remark("Attention is shown for a post with words, and no longer than usual.")
    if isinstance(model.generator, WithStyleVectors):
        source = next(style for style in model.styles if style != request.target)
        shares = style_strengths(model, request.text, source, request.target).iloc[:-1, 0]
        return _ranking(f"Tokens that carry the style of {source}", "token", shares)
    if not model.uses_history:
        return Markup()
    if not request.history:
        return _remark("Paste a history or pick an author, to see which posts are attended to.")
    weights = history_attention(model, request, output)
    if weights is None:
        return _remark(f"{model.system} does not attend to its history post by post.")
    count = len(weights)
    even = f"Posts read: the latest {count}. Even attention would give each {1 / count:.1%}."
    return _ranking("History posts most attended to", "post", weights) + _remark(even)


class Panel:
    """Controls above a view, with a busy sign while the view is being drawn."""

    def __init__(self, rows: Sequence[Widget]) -> None:
        self.status, self.view = HTML(layout={"height": "2em"}), HTML(layout={"width": "auto"})
        self._box = VBox([*rows, self.status, self.view]).add_class("xstyle-panel")

    def frames(self) -> Iterator[Markup]:
        """The view for the controls' values, from what is quickest to compute up to the whole."""
        raise NotImplementedError

    def draw(self, _: object = None) -> None:
        self.status.value = _BUSY
        try:
            for frame in self.frames():
                self._set_view(frame)
        except Exception as error:  # JupyterLab would hide it in its log, and keep the old view
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self._set_view(display.note_html(f"{kind}{error}"))
        finally:
            self.status.value = ""

    def show(self, remark: str = "") -> None:
        if not is_live():
            display.note(_STILL)
            try:
                *_, whole = self.frames()
            except InputError as error:
                display.note(str(error))
            else:
                display.show(whole, whole.striptags())
            return
        text = f"{_RUN_THIS_CELL} {remark}".strip()
        display.show(
            _STYLE + Markup('<small class="xstyle-panel-note">{}</small>').format(text), text
        )
        # A viewer without widgets shows the plain text, which would list the controls' values.
        show_output(self._box._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        self.draw()

    def _set_view(self, html: Markup) -> None:
        self.view.value = f"<div {_VIEW}>{html}</div>"


class HistoryEditor:
    """A history that comes from an author or is pasted. No choice discards pasted posts."""

    def __init__(self, label: str, histories: Histories, on_change: Callable[[], None]) -> None:
        self._histories, self._on_change, self._style = histories, on_change, ""
        self._pasted = [""]  # an option's value is an index into these, or an author's name
        self._is_filling = False
        self.author = _wide(Dropdown(description=label, options=[(OWN_POSTS, 0)]))
        self.text = _wide(Textarea(description=" ", rows=6, continuous_update=False))
        self.text.placeholder = "Earlier posts in the target style, one on each line, oldest first"
        self.box = VBox([self.author, self.text])
        self.author.observe(self._on_choice, "value")
        self.text.observe(self._on_edit, "value")

    @property
    def posts(self) -> list[str]:
        return list(self.text.value.splitlines())

    def fill(self, style: str, choice: str | int | None = None) -> None:
        """Offer the authors who post in a style, and show the chosen history. It draws nothing."""
        choice = self.author.value if choice is None else choice
        authors = self._histories.authors(style)
        own = [(f"{OWN_POSTS} {n + 1}" if n else OWN_POSTS, n) for n in range(len(self._pasted))]
        self._style, self._is_filling = style, True
        self.author.options = [*own, *((name, name) for name in authors)]
        self.author.value = choice if isinstance(choice, int) or choice in authors else 0
        self.text.value = self._text_of(self.author.value)
        self._is_filling = False

    def _text_of(self, choice: str | int) -> str:
        if isinstance(choice, int):
            return self._pasted[choice]
        posts = self._histories.of(choice, self._style, LONGEST_HISTORY)
        return "\n".join(" ".join(post.text.split()) for post in posts)

    def _on_choice(self, _: object) -> None:
        if not self._is_filling:
            self.fill(self._style)
            self._on_change()

    def _on_edit(self, _: object) -> None:
        if self._is_filling:
            return
        slot = self.author.value
        if not isinstance(slot, int):  # an author's posts, once edited, become one's own
            self._pasted += [""] * ("" not in self._pasted)
            slot = self._pasted.index("")
        self._pasted[slot] = self.text.value
        self.fill(self._style, slot)
        self._on_change()


class Playground(Panel):
    """A post, one or two histories, and what a model makes of them."""

    def __init__(self, loaders: Mapping[str, Callable[[], Model]], dataset: Dataset | None) -> None:
        self._load = cache(lambda name: loaders[name]())
        self._transfer = lru_cache(maxsize=_CACHED_ANSWERS)(_transfer)
        self._explain = lru_cache(maxsize=_CACHED_ANSWERS)(explanation_html)
        self._fitted: Model | None = None  # the model for which the controls are set
        self._is_fitting = False
        self._corpus_styles = dataset.styles if dataset else ()
        histories = dataset.histories if dataset else Histories([])
        self.system = Dropdown(description="model", options=list(loaders))
        self.target = Dropdown(description="rewrite for", options=self._corpus_styles)
        self.post = _wide(Textarea(description="post", rows=3, continuous_update=False))
        self.post.placeholder = "The post to rewrite"
        self.histories = [HistoryEditor(f"history {n}", histories, self.draw) for n in "AB"]
        self.compare = Checkbox(description="compare two histories", indent=False)
        self.shorten = Checkbox(description="shorten to a single post", indent=False)
        self.strength = FloatSlider(
            DEFAULT_STRENGTH, max=1, step=0.05, description="strength", continuous_update=False
        )
        self.alternatives = IntSlider(
            max=_MOST_ALTERNATIVES,
            description="alternatives",
            continuous_update=False,
        )
        if dataset and dataset.dev:
            self._start_with(dataset)
        # Clicking it takes the focus from a text box, which only then reports its text.
        button = Button(description="Rewrite", layout={"margin": "2px 2em 2px 90px"})
        button.on_click(self.draw)
        rows = [self.system, self.target], [self.strength, self.alternatives]
        choices, sliders, switches = (
            HBox(row, layout={"flex_flow": "row wrap"})
            for row in (*rows, [button, self.compare, self.shorten])
        )
        sides = [each.box for each in self.histories]
        editors = GridBox(sides, layout={"grid_template_columns": _COLUMNS})
        super().__init__([choices, self.post, editors, sliders, switches])
        for control in (*rows[0], *rows[1], self.post, self.compare, self.shorten):
            control.observe(self._on_change, "value")

    def frames(self) -> Iterator[Markup]:
        model = self._load(self.system.value)
        shown = self._fit_controls(model)
        text = self.post.value
        if not text.strip():
            raise InputError("Type a post, then click Rewrite.")
        if len(text) > _LONGEST_POST:
            raise InputError(
                f"This post has {len(text):,} characters, and the playground takes "
                f"{_LONGEST_POST:,}: shorten it, or use `xstyle transfer`."
            )
        histories = [tuple(filter(model.tokens, each.posts)) for each in shown] or [()]
        requests = [Request(text, self.target.value, history) for history in histories]
        strength = self.strength.value if model.generator.has_strength else None
        transfer = partial(self._transfer, model, strength, self.shorten.value)
        titles = [f"{each.author.description}: {each.author.label}" for each in shown]
        title = f"{model.system}, rewriting for {self.target.value}"
        titles = [f"{title}, with {each}" for each in titles] or [f"{title}. It reads no history."]
        sides = [_remark(each) for each in titles]
        for side, request in enumerate(requests):
            sides[side] += rewrite_html(model, request, transfer(request, 0))
            yield _side_by_side(sides)
        explanations = [self._explain(model, each, transfer(each, 0)) for each in requests]
        yield _side_by_side(sides, explanations)
        if count := self.alternatives.value:
            others = [_alternatives(transfer(r, 0), transfer(r, count), count) for r in requests]
            yield _side_by_side(sides, explanations, others)

    def _on_change(self, _: object) -> None:
        if not self._is_fitting:
            self.draw()

    def _start_with(self, dataset: Dataset) -> None:
        """A dev post, in its author's voice and in another's."""
        if len(dataset.styles) == 1:  # the posts that a model was adapted to
            self.histories[0].fill(dataset.styles[0], dataset.dev[0].user)
            return
        case = first_case(dataset)
        self.post.value, self.target.value = case.example.text, case.target
        others = [name for name in dataset.histories.authors(case.target) if name != case.voice]
        for editor, author in zip(self.histories, [case.voice, *others], strict=False):
            editor.fill(case.target, author)

    def _fit_controls(self, model: Model) -> list[HistoryEditor]:
        """Offer only what a model can do, and return the histories that it will read."""
        if model is not self._fitted:
            self._fitted, self._is_fitting, target = model, True, self.target.value
            # A prompted model that has no corpus takes any style.
            styles = model.styles or tuple(dict.fromkeys([*self._corpus_styles, *PLATFORMS]))
            self.target.options = styles
            self.target.value = target if target in styles else styles[-1 if model.styles else 0]
            # `persona+` takes seconds over its alternatives, and a server may charge for them.
            is_costly = isinstance(model.generator, TextGenerator)
            self.alternatives.value = 0 if is_costly else _ALTERNATIVES
            self._is_fitting = False
        shown = self.histories[: model.uses_history * (1 + self.compare.value)]
        for editor in self.histories:
            editor.fill(self.target.value)
            _set_visible(editor.box, editor in shown)
        _set_visible(self.compare, model.uses_history)
        _set_visible(self.strength, model.generator.has_strength)
        return shown


class Scrubber(Panel):
    """The same posts' rewrites at each stage of training, above the losses."""

    def __init__(
        self, stops: Mapping[str, pd.DataFrame], curves: Mapping[str, pd.DataFrame]
    ) -> None:
        """`stops` holds each system's `changing_rewrites`."""
        self._stops, self._curves = stops, curves
        self._picture = cache(lambda system, step: _image(self.figure(system, step)))
        self.system = Dropdown(description="system", options=list(stops))
        self.stop = _wide(SelectionSlider(description="stop", options=[0], continuous_update=False))
        super().__init__([self.system, self.stop])
        self._offer_stops()
        self.system.observe(self._on_system, "value")
        self.stop.observe(self.draw, "value")

    def figure(self, system: str, step: int) -> Figure:
        curves = self._curves[system]
        logged = [name for name in _LOSSES if name in set(curves["name"])][:3]
        return training_curves({system: curves}, logged or _LOSSES, at=step)

    def frames(self) -> Iterator[Markup]:
        table, stop = self._stops[self.system.value], self.stop.value
        rows = [
            {
                "target": target,
                "source → output": glossed_edits_html(source, outputs.iloc[stop]),
                "changed here": "yes" if outputs.iloc[: stop + 1].tail(2).nunique() > 1 else "no",
            }
            for (target, source), outputs in table.items()
        ]
        rewrites = table_html(pd.DataFrame(rows, dtype=object))
        if len(table) == 1:
            rewrites += _remark("These rewrites were the same at every checkpoint.")
        yield self._picture(self.system.value, table.index[stop]) + rewrites

    def _offer_stops(self) -> None:
        count = len(self._stops[self.system.value])
        self.stop.options = [(f"{n + 1} of {count}", n) for n in range(count)]
        self.stop.value = 0

    def _on_system(self, _: object) -> None:
        self.stop.unobserve(self.draw, "value")
        self._offer_stops()
        self.stop.observe(self.draw, "value")
        self.draw()


def _gather(sources: Sequence[Source]) -> tuple[dict[str, Callable[[], Model]], Dataset | None]:
    """A function that loads each model, by its name in the menu, and the first run's posts."""
    named: list[tuple[str, Callable[[], Model]]] = []
    runs = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            folder = Path(source).expanduser()
            if not (folder / MANIFEST).is_file():
                named.append((folder.resolve().name, partial(load_model, folder)))
                continue
            source = open_run(folder)
        if isinstance(source, Model):
            named.append((source.system, partial(lambda model: model, source)))
        elif isinstance(source, Run):
            runs.append(source)
            named += [(name, partial(source.model, name)) for name in _playable(source, sources)]
        else:
            kind = type(source).__name__
            raise InputError(f"the playground cannot use a {kind}: give a run, a model or a folder")
    loaders: dict[str, Callable[[], Model]] = {}
    for number, (name, load) in enumerate(named, 1):
        loaders[f"{name} ({number})" if name in loaders else name] = load
    try:
        return loaders, runs[0].dataset if runs and loaders else None
    except InputError as error:
        display.note(f"There are no authors to pick from, because {error}.")
        return loaders, None


def _playable(run: Run, sources: Sequence[Source]) -> list[str]:
    """A run's trained systems whose code is at hand. If it is alone and has none, its first."""
    bases = {entry["system"]: entry.get("added") for entry in run.manifest["experiments"]}
    at_hand = [name for name in run.systems if (bases.get(name) or name) in SYSTEMS | OWN]
    trained = [name for name in at_hand if name in run.trained]
    return trained if trained or len(sources) > 1 else run.require(at_hand[:1])


def _transfer(
    model: Model, strength: float | None, shorten: bool, request: Request, alternatives: int
) -> Rewrite:
    text, target, history = request
    return model.transfer(
        text, target, history, strength=strength, shorten=shorten, alternatives=alternatives
    )


def _alternatives(shown: Rewrite, wider: Rewrite, count: int) -> Markup:
    """`wider` searched further, so it may rewrite a post that `shown` left unchanged."""
    others = [text for text in (wider, *wider.alternatives) if text not in (shown, shown.source)]
    edits = [glossed_edits_html(shown.source, text) for text in others[:count]]
    listed = _numbered(edits) if edits else _remark("It found no other rewrite that passes.")
    return _HEADING.format("Alternatives") + listed


def _ranking(title: str, name: str, shares: pd.Series) -> Markup:
    top = shares.nlargest(_RANKED)
    bars = pd.Series([_BAR.format(share / top.max(), share) for share in top], dtype=object)
    return _HEADING.format(title) + table_html(pd.DataFrame({"weight": bars, name: top.index}))


def _numbered(items: Iterable[Markup]) -> Markup:
    return Markup("<ol>{}</ol>").format(Markup().join(map(Markup("<li>{}</li>").format, items)))


def _remark(text: str) -> Markup:
    return Markup("<div><small>{}</small></div>").format(text)


def _side_by_side(*sections: Sequence[Markup]) -> Markup:
    """A column for each history. Each section has a part for each column."""
    columns = (
        Markup("<div>{}</div>").format(Markup().join(parts))
        for parts in zip(*sections, strict=True)
    )
    grid = Markup('<div style="display:grid;gap:2em;grid-template-columns:{}">{}</div>')
    return grid.format(_COLUMNS, Markup().join(columns))


def _image(figure: Figure) -> Markup:
    data, width = (
        base64.b64encode(figure_bytes(figure)).decode(),
        round(100 * figure.get_figwidth()),
    )
    tag = Markup('<img alt="The losses during training" width="{}" src="data:image/png;base64,{}">')
    return tag.format(width, data)


def _wide(control: Any) -> Any:
    control.layout.width = "auto"
    return control


def _set_visible(control: Widget, is_visible: bool) -> None:
    control.layout.display = None if is_visible else "none"
