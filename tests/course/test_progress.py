from xstyle import terminal as live
from xstyle.terminal import Progress


def test_a_notebook_sees_each_jobs_bar(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("xstyle.terminal.is_live", lambda: True)
    monkeypatch.setattr(live.Bars, "show", lambda self, shares: drawn.append(shares))
    with Progress(["a", "b", "c", "d"], tmp_path) as progress:
        progress.logs["a"].write_text("\rpersona, warm start:  25%|##  | 60/240")
        progress.logs["b"].write_text("\rcomputing scores\r")
        progress.finish("c", "done")
        progress.refresh()
    expected = {"1 of 4 jobs done": 0.25, "persona, warm start": 0.25, "b: computing scores": None}
    assert drawn == [expected]
