import matplotlib as mpl
import pytest

from xstyle.analysis.probes import trace
from xstyle.corpus.examples import Request
from xstyle.course.widgets import OWN_HISTORY, controls, show_rewrite
from xstyle.errors import InputError
from xstyle.layers.transformer import Sequences
from xstyle.plots.theme import use_theme

pytestmark = pytest.mark.slow


def test_an_author_fills_in_the_history_and_an_edit_makes_it_ones_own(finished):
    dataset = finished.dataset
    panel = controls(dataset, ["persona"])
    panel["target"].value, panel["author"].value = "chat", "wombat1"
    assert panel["history"].value.endswith(dataset.histories.of("wombat1", "chat", 1)[0].text)
    panel["target"].value = "blog"
    assert panel["history"].value.endswith(dataset.histories.of("wombat1", "blog", 1)[0].text)
    panel["history"].value = "my own words"
    panel["target"].value = "chat"
    assert (panel["author"].value, panel["history"].value) == (OWN_HISTORY, "my own words")


@pytest.mark.parametrize(
    ("post", "history", "figures"),
    [
        ("quokka bane lol!", ("dilo indeed.",), 2),
        ("quokka bane lol!", (), 0),
        ("$\\frac{ 🤪 <b>", ("$x^", "今天"), 2),
        ("https://example.org", ("dilo",), 0),
        (" ", (), 0),
        ("quokka bane. " * 99, ("dilo",), 0),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_playground_takes_any_post(finished, displayed, post, history, figures):
    with mpl.rc_context():
        use_theme()
        show_rewrite(finished.model("persona"), Request(post, "blog", history), strength=0.9)
    assert displayed() and displayed().count("figure") == figures


def test_a_model_that_merges_its_history_is_not_traced(finished, monkeypatch):
    model = finished.model("persona")
    whole = model.generator.histories

    def first(*given):
        return Sequences(*(part[:, :1] for part in whole(*given)))

    monkeypatch.setattr(model.generator, "histories", first)
    with pytest.raises(InputError, match="post by post"):
        trace(model, Request("quokka bane", "blog", ("dilo", "fumo")))
