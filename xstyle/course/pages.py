"""Executed notebooks as web pages that open offline: slides, and a site with the manual.

Equations become MathML, which browsers draw without a script. A deck is one file, laid out in
columns the size of a slide, so the browser itself carries a long cell or table over to the next.
The site is Sphinx's, with MyST-NB and the Furo theme.
"""

import ast
import base64
import re
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from functools import cache
from html import escape, unescape
from importlib.resources import files
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace, patch_docutils

from xstyle.errors import InputError
from xstyle.files import encode, write_atomically, write_files
from xstyle.report.page import render_page
from xstyle.runs.run import MARKER
from xstyle.terminal import say
from xstyle.workflows.notebooks import (
    REAL_POSTS,
    code_cells,
    manual_files,
    notebook_bytes,
    notebook_folder,
)

_SET_UP = {"colab", "parameters", "injected-parameters"}  # tags of the cells that pages leave out
_WIDGET = "application/vnd.jupyter.widget-view+json"
_INTERACTIVE = "<p><em>This is interactive: run the notebook to try it.</em></p>"
_TAG = re.compile(r"\\tag\{([^{}]*)\}")
_LINK = re.compile(r'<a href="(?!https?:)([^"#]*)[^>]*>(.*?)</a>', re.DOTALL)
_ANSI = re.compile(r"\x1b\[[\d;]*m")
_FUNCTION = re.compile(r"<mi>(?:log|ln|exp)</mi>(?=<m[ins])")  # TeX puts a space after these
_MANUAL = ("install", "running", "own-data", "methods", "metrics", "results", "nightly", "teaching")
_INDEX = """\
# xstyle

A course on rewriting a post for another platform, in its author's own voice. The lessons build two
papers' models step by step, and the manual says how to use the package.

```{{toctree}}
:caption: Lessons
:maxdepth: 1

{lessons}
```

```{{toctree}}
:caption: Manual
:maxdepth: 1

{manual}
```
"""
_SPHINX = {
    "project": "xstyle",
    "html_title": "xstyle",
    "extensions": ["myst_nb", __name__],
    "html_theme": "furo",
    "html_math_renderer": "mathml",
    "html_static_path": ["_static"],
    "html_css_files": ["site.css"],
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_use_index": False,
    "myst_enable_extensions": ["dollarmath"],
    "myst_dmath_allow_labels": False,
    "myst_dmath_double_inline": True,
    "myst_heading_anchors": 4,
    "nb_execution_mode": "off",
    "nb_merge_streams": True,
    "suppress_warnings": ["myst.header", "misc.highlighting_failure"],
}


def write_slides(place: Path | None, out: Path, *, force: bool = False) -> list[Path]:
    """Write a deck for each lesson, and return their paths."""
    lessons = read_lessons(place)
    decks = {out / f"{name}.html": encode(deck(name, lessons)) for name in lessons}
    write_files(decks, force=force)
    return list(decks)


def write_site(place: Path | None, out: Path, *, force: bool = False) -> Path:
    """Build the lessons and the manual, and return the front page. Sphinx reports broken links."""
    lessons, sources = read_lessons(place), manual_files()
    pages = sorted((Path(name) for name in sources if name.endswith(".md")), key=_manual_order)
    index = _INDEX.format(
        lessons="\n".join(
            f"{name.replace('_', ' ').capitalize()} <notebooks/{name}>" for name in lessons
        ),
        manual="\n".join(page.as_posix() for page in pages),
    )
    sources |= {f"notebooks/{name}.ipynb": notebook_bytes(each) for name, each in lessons.items()}
    sources["index.md"] = encode(index)
    sources["_static/site.css"] = files(__package__).joinpath("site.css").read_bytes()
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "html")
        for name, data in sources.items():
            write_atomically(source / name, data)
        with patch_docutils(), docutils_namespace():
            Sphinx(source, None, built, Path(scratch, "trees"), "html", _SPHINX, None).build()
        paths = (path for path in built.rglob("[!.]*") if path.is_file())
        write_files({out / p.relative_to(built): p.read_bytes() for p in paths}, force=force)
    return out / "index.html"


def read_lessons(place: Path | None) -> dict[str, NotebookNode]:
    """The notebooks of a handout, a run or a folder, by name, without what only a kernel needs."""
    place = place or notebook_folder()
    found: list[Any] = [place]
    if zipfile.is_zipfile(place):
        names = zipfile.Path(place).root.namelist()
        inner = (name for name in names if re.fullmatch(r"[^/]+/notebooks/[^/.][^/]*\.ipynb", name))
        found = [zipfile.Path(place, name) for name in inner]
    elif not place.is_file():
        found = [*place.glob("notebooks/[!.]*.ipynb")] or [*place.glob("[!.]*.ipynb")]
    if not found:
        raise InputError(f"{place} holds no notebooks: give a handout, or a run that executed them")
    lessons = {}
    for path in sorted(found, key=str):
        try:
            notebook = nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            raise InputError(f"{path} is not a notebook: mend it, or move it away") from None
        if not any(cell.outputs for cell in code_cells(notebook)):
            say(f"{path.name} has no outputs: run it and save it, or its figures will be missing")
        lessons[Path(path.name).stem] = _for_reading(notebook)
    return lessons


def deck(name: str, lessons: dict[str, NotebookNode]) -> str:
    """One lesson's slides. Each heading starts a slide."""
    body = "".join(html for cell in lessons[name].cells for html in _cell_html(cell))
    title = re.search(r"<h1>(.*?)</h1>", body)
    return render_page(
        "slides.html.jinja",
        __package__,
        title=Markup(title[1]).striptags() if title else name,
        body=Markup(_LINK.sub(lambda link: _relinked(link, lessons), body)),
        code_colours=Markup(HtmlFormatter(style="xcode").get_style_defs("pre")),
    )


def mathml(latex: str, is_block: bool) -> str:
    """An equation. A block's `\\tag` stands at the margin, as in the papers."""
    tag = _TAG.search(latex)
    # latex2mathml does not know \arg.
    plain = re.sub(r"\\arg(?![a-zA-Z])", r"\\mathrm{arg}\\,", _TAG.sub("", latex))
    try:
        math = convert(plain.strip(), display="block" if is_block else "inline")
    except Exception:  # its errors have no common base
        say(f"This equation is shown as it was typed, as it could not be read: {latex.strip()}")
        math = f"<code>{escape(latex)}</code>"
    math = _FUNCTION.sub(r'\g<0><mspace width="0.17em"/>', math)
    number = f"<span>({escape(tag[1])})</span>" if tag else ""
    return f'<span class="equation">{math}{number}</span>' if is_block else math


def setup(app: Sphinx) -> None:
    """Sphinx calls this, as the module is one of its extensions."""

    def visit(writer: Any, node: nodes.Element) -> None:
        writer.body.append(mathml(node.astext(), isinstance(node, nodes.math_block)))
        raise nodes.SkipNode

    app.add_html_math_renderer("mathml", (visit, None), (visit, None))


def _for_reading(notebook: NotebookNode) -> NotebookNode:
    kept = []
    for cell in notebook.cells:
        outputs, tags = cell.get("outputs", []), {*cell.metadata.get("tags", ())}
        if REAL_POSTS in tags:
            outputs.clear()
        is_last = any(MARKER in output.get("metadata", {}) for output in outputs)
        if cell.source.strip() and not is_last and not _SET_UP & tags:
            kept.append(cell)
        for data in (output.get("data", {}) for output in outputs):
            if data.pop(_WIDGET, None) and data.keys() <= {"text/plain"}:
                data["text/html"] = _INTERACTIVE
    notebook.cells = kept
    notebook.metadata.pop("widgets", None)  # or a page would fetch the widgets' scripts
    notebook.metadata["language_info"] = {"name": "python", "file_extension": ".py"}
    return notebook


def _cell_html(cell: NotebookNode) -> Iterator[str]:
    if cell.cell_type == "markdown":
        yield _markdown(cell.source)
    elif cell.cell_type == "code":
        yield _code(cell.source, "routine" if _is_routine(cell) else "")
        for output in cell.outputs:
            yield f'<div class="output">{_output_html(output)}</div>'


def _is_routine(cell: NotebookNode) -> bool:
    """Whether a cell only imports or draws. Slides hide its code at first."""
    try:
        statements = ast.parse(cell.source).body
    except SyntaxError:  # IPython's own syntax
        return False
    kinds, tags = {type(each) for each in statements}, cell.metadata.get("tags", ())
    is_drawn = REAL_POSTS in tags or any(o.output_type == "display_data" for o in cell.outputs)
    # A training loop draws too, as it runs inside `with Monitor(...)`.
    inner = (line for each in statements if isinstance(each, ast.With) for line in each.body)
    is_training = any(isinstance(line, ast.For) for line in inner)
    is_taught = is_training or "exercise" in tags or kinds & {ast.FunctionDef, ast.ClassDef}
    return not is_taught and bool(is_drawn or kinds & {ast.Import, ast.ImportFrom})


def _output_html(output: NotebookNode) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "text/markdown" in data:
        return _markdown(data["text/markdown"])
    for kind in ("image/png", "image/jpeg", "image/svg+xml"):
        if picture := data.get(kind):
            picture = base64.b64encode(encode(picture)).decode() if "svg" in kind else picture
            return f'<img alt="" src="data:{kind};base64,{escape("".join(picture.split()))}">'
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", ()))
    return f"<pre>{escape(_ANSI.sub('', text))}</pre>"


def _markdown(text: str) -> str:
    return str(_markdown_parser().render(text))


@cache
def _markdown_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"highlight": lambda code, *_: _code(code)}).enable("table")
    parser.use(dollarmath_plugin, allow_labels=False, double_inline=True)
    for kind in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(kind, _render_math)
    return parser


def _render_math(_renderer: Any, tokens: Any, place: int, *_: Any) -> str:
    return mathml(tokens[place].content, tokens[place].type != "math_inline")


def _code(source: str, kind: str = "") -> str:
    """A box for each class or function, so that a slide ends between them if it can."""
    coloured = highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)).rstrip()
    return "".join(f'<pre class="code {kind}">{part}</pre>' for part in coloured.split("\n\n\n"))


def _relinked(link: re.Match[str], decks: Collection[str]) -> str:
    """A link to another lesson leads to its deck. A deck has no other files beside it."""
    is_deck = unescape(link[1]).removesuffix(".ipynb") in decks
    return f'<a href="{link[1].removesuffix(".ipynb")}.html">{link[2]}</a>' if is_deck else link[2]


def _manual_order(page: Path) -> tuple[int, int, str]:
    place = _MANUAL.index(page.stem) if page.stem in _MANUAL else len(_MANUAL)
    return len(page.parts), place, page.stem
