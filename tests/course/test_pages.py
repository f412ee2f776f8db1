"""Slides and the site: what they keep of a notebook, and that they need no network."""

import re
import zipfile
from pathlib import Path

import pytest
from nbformat import v4

pytest.importorskip("myst_nb", reason="needs the teach extra")

from xstyle.course import pages
from xstyle.errors import InputError
from xstyle.workflows.notebooks import notebook_bytes, notebook_folder, read_notebook

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
PROSE = """# Why?

See [the next](02_b.ipynb) and [the manual](../docs/teaching.md#consent).

## 1. The gate

With $a_i < b_i$, costing `$5` or `$6`:

$$\\alpha = \\sigma(x) \\tag{13}$$
$$o = \\alpha x \\tag{14}$$"""
FETCHES = re.compile(r"""(?:src=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//""")


@pytest.fixture(scope="module")
def handout(tmp_path_factory):
    def cell(source, data, *tags):
        outputs = [v4.new_output("display_data", data)]
        return v4.new_code_cell(source, outputs=outputs, metadata={"tags": list(tags)})

    widget = {"application/vnd.jupyter.widget-view+json": {"model_id": "1"}, "text/plain": "VBox"}
    cells = [
        v4.new_markdown_cell(PROSE),
        v4.new_code_cell("run_dir = None", metadata={"tags": ["parameters"]}),
        cell("draw()", {"image/png": PIXEL}),
        cell("def taught(): pass", {"text/plain": "<script>a post</script>"}),
        cell("play()", widget),
        cell("download()", {"text/plain": "a senator wrote this"}, "real-posts"),
    ]
    path = tmp_path_factory.mktemp("pages") / "course.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, own in {
            "01_a": cells,
            "02_b": [v4.new_markdown_cell("# Next"), cells[2]],
        }.items():
            notebook = v4.new_notebook(cells=own)
            archive.writestr(f"run/notebooks/{name}.ipynb", notebook_bytes(notebook))
    return path


def assert_shows_the_lesson(page):
    assert page.count("<math") == 3 and "(13)" in page and "(14)" in page and "$5" in page
    assert "&lt;script&gt;a post" in page and "run the notebook" in page
    assert 'href="02_b.html"' in page
    assert not any(word in page for word in ("run_dir", "senator", "VBox", "\\alpha"))
    assert not FETCHES.search(page)


def test_a_deck_is_one_file_with_its_equations_and_figures(handout, tmp_path):
    first, _ = pages.write_slides(handout, tmp_path)
    page = first.read_text(encoding="utf-8")
    assert_shows_the_lesson(page)
    assert f"data:image/png;base64,{PIXEL}" in page and "teaching.md" not in page
    code = re.findall(r'<pre class="([^"]*)">(.*?)</pre>', page)
    assert ["taught" in source for kind, source in code if "routine" not in kind] == [True]
    first.write_text("my own")
    with pytest.raises(InputError, match="--force"):
        pages.write_slides(handout, tmp_path)


def test_a_deck_shows_a_training_loop_though_it_draws():
    drawn = [v4.new_output("display_data", {"image/png": PIXEL})]
    sources = (
        "with Monitor():\n    for _ in steps:\n        train()",
        "for _ in rows:\n    draw()",
    )
    notebook = v4.new_notebook(cells=[v4.new_code_cell(each, outputs=drawn) for each in sources])
    kinds = re.findall(r'<pre class="([^"]*)">', pages.deck("a", {"a": notebook}))
    assert ["routine" in kind for kind in kinds] == [False, True]


@pytest.mark.slow
def test_the_site_links_lessons_and_manual_and_can_be_searched(handout, tmp_path, monkeypatch):
    manual = {"docs/teaching.md": b"# Teaching\n\n## Consent\n\n[Wombat](../notebooks/01_a.ipynb)"}
    monkeypatch.setattr(pages, "manual_files", lambda: manual)
    assert "notebooks/01_a.html" in pages.write_site(handout, tmp_path).read_text(encoding="utf-8")
    page = (tmp_path / "notebooks" / "01_a.html").read_text(encoding="utf-8")
    assert_shows_the_lesson(page)
    assert 'href="../docs/teaching.html#consent"' in page
    (picture,) = re.findall(r'<img[^>]* src="([^"]+)"', page)
    assert (tmp_path / "notebooks" / picture).is_file()
    assert "../notebooks/01_a.html" in (tmp_path / "docs" / "teaching.html").read_text("utf-8")
    assert "wombat" in (tmp_path / "searchindex.js").read_text(encoding="utf-8")


@pytest.mark.slow
def test_every_equation_of_the_lessons_becomes_mathml():
    for path in notebook_folder().glob("*.ipynb"):
        notebook = read_notebook(path)
        notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
        for cell in notebook.cells:
            html = pages._markdown(cell.source)
            outside_code = re.sub(r"<(pre|code)\b.*?</\1>", "", html, flags=re.DOTALL)
            assert not re.search(r"\\[a-zA-Z]|\$", outside_code), (path.name, cell.source)


def test_what_holds_no_notebook_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no notebooks"):
        pages.read_lessons(tmp_path)
    Path(tmp_path, "a.ipynb").write_text("{")
    with pytest.raises(InputError, match=r"a\.ipynb is not a notebook"):
        pages.read_lessons(tmp_path)
