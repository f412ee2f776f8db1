import io

import pytest
from tqdm import tqdm

from xstyle import terminal
from xstyle.terminal import Progress, aligned, counted, progress_bar, waiting


@pytest.fixture
def bars(monkeypatch):
    """The bars that a person at a notebook is shown."""
    made = []

    def bar(*given, **options):
        made.append(tqdm(*given, file=io.StringIO(), **options))
        return made[-1]

    monkeypatch.setattr(terminal, "is_live", lambda: True)
    monkeypatch.setattr(terminal, "progress_bar", bar)
    return made


def test_a_table_counts_chinese_as_two_columns_and_keeps_text_as_it_is():
    rows = [["[b]:smile:", "1", ""], ["  天气", "22", "x" * 300]]
    expected = ["[b]:smile:   1", "  天气      22  " + "x" * 300]
    assert aligned(rows, right=[False, True, False]) == expected


def test_progress_passes_on_messages_but_not_every_frame(tmp_path, capsys):
    with Progress(["a", "b"], tmp_path) as progress:
        progress.logs["a"].write_bytes(b"\rstarting\rneeds 3 hours\n\r 10%|#  |\r 20%|## |")
        progress.refresh()
        progress.finish("a", "done")
    assert capsys.readouterr().err == "  a: needs 3 hours\n[1/2] a: done\n"


def test_a_notebook_sees_each_jobs_bar(tmp_path, bars):
    with Progress(["a", "b", "c", "d"], tmp_path) as progress:
        progress.logs["a"].write_text("\rpersona, warm start:  25%|##  | 60/240")
        progress.logs["b"].write_text("\rcomputing scores\r")
        progress.finish("c", "done")
        progress.refresh()
    assert [(bar.desc, bar.n / bar.total) for bar in bars] == [
        ("", 0.25),
        ("persona, warm start 60/240", 0.25),
        ("b: computing scores", 0),
    ]
    assert all(bar.disable for bar in bars)  # closed


def test_a_notebook_sees_a_loop_counted(bars):
    assert list(counted("abc", "Scoring")) == ["a", "b", "c"]
    assert [(bar.desc, bar.n, bar.total) for bar in bars] == [("Scoring", 3, 3)]


def test_a_bar_leaves_no_widget_and_no_text_in_a_notebook(monkeypatch):
    outputs = []
    monkeypatch.setattr(terminal, "is_live", lambda: True)
    monkeypatch.setattr(
        "IPython.core.display_functions.publish_display_data",
        lambda data, **_: outputs.append(data),
    )
    monkeypatch.setattr("IPython.InteractiveShell.initialized", lambda: True)
    monkeypatch.setattr("IPython.InteractiveShell.instance", lambda: None)
    assert list(counted("abc", "Scoring")) == ["a", "b", "c"]
    assert list(outputs[0]) == ["text/plain"] and outputs[0]["text/plain"].startswith("Scoring:")
    assert outputs[-1] == {}


def test_a_notebook_that_runs_unwatched_gets_no_bar(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_request", lambda: {"content": {"allow_stdin": False}})
    assert list(progress_bar("ab", "Scoring")) == ["a", "b"]
    assert capsys.readouterr() == ("", "")


def test_nothing_is_shown_where_nobody_watches(capsys):
    with waiting("Fitting"):
        assert list(counted("abc", "Scoring")) == ["a", "b", "c"]
    assert capsys.readouterr() == ("", "")
