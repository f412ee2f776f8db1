from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import xstyle
from tests.contrast import THEMES, least_contrast
from tests.plots.conftest import curve
from tests.report.test_tables import HOSTILE, Page
from xstyle.analysis.probes import history_attention, trace
from xstyle.corpus.examples import Answer, Request
from xstyle.course import display, widgets
from xstyle.course.widgets import OWN_POSTS, Playground, Scrubber, changing_rewrites, playground
from xstyle.errors import InputError
from xstyle.layers.transformer import Sequences

pytestmark = pytest.mark.slow

MODELS = Path(__file__).parents[1] / "fixtures" / "format-1" / "models"
WALK = " ".join(f"On day {n} we walked to the harbour and looked at the boats." for n in range(8))
TEA = "We had tea and cake."


@pytest.fixture(scope="module")
def persona(untrained):
    model, _ = untrained("persona")
    model.generator.eval()
    return model


@pytest.fixture
def scripted(untrained, monkeypatch):
    """A model that shortens "and" and copies a history's last word, for Twitter or Facebook."""
    model, _ = untrained("persona")
    generator = model.generator.eval()
    changes = {"styles": ("facebook", "twitter"), "segmentation": "words", "longest": 99}
    generator.profile = replace(generator.profile, **changes)

    def write(request):
        ending = f" {request.history[-1].split()[-1]}" if request.history else ""
        return Answer(request.text.replace(" and ", " & ") + ending, 0.0)

    model = type(model)(model.system, generator)
    monkeypatch.setattr(model, "rewrite", lambda requests, **_: list(map(write, requests)))
    monkeypatch.setattr(
        model, "candidates", lambda requests, *_: [[f"{TEA[:-1]}!"]] * len(requests)
    )
    return model


def opened(model, dataset=None, post=None):
    panel = Playground({model.system: lambda: model}, dataset)
    if post is None:
        panel.draw()
    else:
        panel.post.value = post
    return panel


def text_of(panel):
    return Page(panel.view.value).text


def test_pasted_posts_survive_every_other_choice(planted):
    editor = widgets.HistoryEditor("history", planted.histories, lambda: None)
    one, other = planted.styles
    author = next(n for n in planted.histories.authors(one) if planted.histories.has(n, other))
    editor.fill(one, author)
    editor.text.value = "my own words"
    assert editor.author.label == OWN_POSTS
    editor.author.value = author
    assert editor.posts[-1] == planted.histories.of(author, one, 1)[0].text
    editor.fill(other)
    assert editor.posts[-1] == planted.histories.of(author, other, 1)[0].text
    editor.text.value += "\nan addition"
    assert editor.author.label == f"{OWN_POSTS} 2"
    editor.author.label = OWN_POSTS
    assert editor.posts == ["my own words"]
    editor.author.label = f"{OWN_POSTS} 2"
    assert editor.posts[-1] == "an addition"


def test_two_histories_each_get_their_rewrite_attention_and_alternatives(scripted):
    panel = opened(scripted, post=TEA)
    panel.histories[0].text.value = "Good morning :)\n\nGood night :)"
    panel.histories[1].text.value = "See you ;)"
    assert "See you" not in text_of(panel)
    panel.compare.value = True
    first, second = text_of(panel).split("history B")
    assert "cake. :)" in first and "Good morning" in first and "the latest 2." in first
    assert "cake. ;)" in second and "100.0%See you" in second and "Good" not in second
    assert "Alternatives" in first and "cake.!" in first.split("Alternatives")[1]


def test_a_long_post_shows_the_guards_notice_and_the_thread(scripted):
    html = opened(scripted, post=WALK).view.value
    assert "as a thread it has 2 parts" in html
    assert "<li>On day 0" in html and html.count("<li>") == 2


def test_the_rewrite_appears_before_the_slower_parts_and_under_a_busy_sign(scripted):
    panel, seen = opened(scripted), []
    panel.view.observe(lambda view: seen.append((panel.status.value, view["new"])), "value")
    panel.post.value = TEA
    assert "Rewrite" in seen[0][1] and "Alternatives" not in seen[0][1]
    assert all("Working" in status for status, _ in seen) and not panel.status.value


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        (" ", "Type a post"),
        ("https://example.org", "a post with words"),
        ("word " * 999, "4,995 characters"),
        (HOSTILE, HOSTILE),
    ],
)
def test_any_post_gives_text_or_a_message(scripted, post, expected):
    panel = opened(scripted, post=post)
    panel.histories[0].text.value = HOSTILE
    assert expected in text_of(panel)
    assert "script" not in Page(panel.view.value).tags


def test_a_failure_shows_a_message(scripted, tmp_path, displayed):
    scripted.rewrite = lambda *_, **__: 1 / 0
    panel = opened(scripted, post=TEA)
    assert text_of(panel) == "ZeroDivisionError: division by zero" and not panel.status.value
    playground(tmp_path)
    assert "has no model.json" in displayed()[-1]
    playground(3)
    assert "give a run, a model or a folder" in displayed()[-1]


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("persona+", "History posts most attended to"),
        ("persona-s", "does not attend to its history post by post"),
        ("mssrnet", "Tokens that carry the style"),
        ("cross-alignment", "It reads no history"),
    ],
)
def test_each_kind_of_model_shows_what_it_can(untrained, planted, system, expected):
    model, _ = untrained(system)
    model.generator.eval()
    panel = Playground({system: lambda: model}, planted)
    frames = panel.frames()
    next(frames)
    assert expected in Page(next(frames)).text
    assert (panel.histories[0].box.layout.display is None) == system.startswith("persona")


def test_a_folder_and_a_prompted_model_share_the_menu(chat_server):
    server = chat_server(lambda _: "We had tea & cake.")
    prompted = xstyle.prompted("any", address=server.address)
    prompted.generator.settings = prompted.settings.updated({"plus.guard": "none"})
    panel = Playground(*widgets._gather([MODELS / "persona", prompted]))
    panel.draw()
    assert panel.target.options == xstyle.load_model(MODELS / "persona").styles
    panel.system.value = "prompted"
    panel.histories[0].text.value = "Good morning"
    panel.post.value = TEA
    assert "tea and &" in text_of(panel)
    assert len(server.prompts) == 1 and "- Good morning" in server.prompts[0]


def test_attention_is_the_mean_of_the_traces_rows(persona, planted):
    request = next(case.request for case in planted.cases("dev") if len(case.history) > 3)
    words = persona.generator.generate([persona.item(request)])[0].script.words
    with pytest.MonkeyPatch.context() as patch:
        tokens = persona.tokens
        patch.setattr(persona, "tokens", lambda text: words if text == "output" else tokens(text))
        found = history_attention(persona, request, "output")
    pd.testing.assert_series_equal(found, trace(persona, request).attention.mean(), atol=1e-5)


def test_a_model_that_merges_its_history_shows_no_attention(persona, monkeypatch):
    whole = persona.generator.histories

    def first(*given):
        return Sequences(*(part[:, :1] for part in whole(*given)))

    monkeypatch.setattr(persona.generator, "histories", first)
    request = Request("quokka bane", persona.styles[0], ("dilo", "fumo"))
    assert history_attention(persona, request, "quokka") is None
    with pytest.raises(InputError, match="post by post"):
        trace(persona, request)


def test_a_cells_output_holds_no_post_but_a_line_that_says_to_run_it(persona, planted, monkeypatch):
    outputs = []
    monkeypatch.setattr(widgets, "is_live", lambda: True)
    for module, name in ((widgets, "show_output"), (display, "display")):
        monkeypatch.setattr(module, name, lambda data, **_: outputs.append(data))
    panel = Playground({"persona": lambda: persona}, planted)
    panel.post.value = "my secret"
    panel.show()
    panel.histories[0].text.value = "another secret"
    assert "another secret" in text_of(panel)
    assert len(outputs) == 2 and "secret" not in str(outputs)
    assert "run this cell" in outputs[0]["text/plain"]


def snapshots(**outputs):
    """Each post's outputs at steps 1, 2, ..., as one letter each."""
    rows = [
        (step, source, "blog", output)
        for source, letters in outputs.items()
        for step, output in enumerate(letters, 1)
    ]
    return pd.DataFrame(rows, columns=["step", "source", "target_style", "output"])


def test_the_scrubber_follows_the_posts_that_change_and_stops_only_where_they_do():
    table = changing_rewrites(snapshots(a="xxxxxx", b="xxxxxx", c="xxyyyx", d="xxxxxx", e="xxyzzz"))
    assert [source for _, source in table] == ["c", "e"]
    assert list(table.index) == [1, 3, 4, 6]
    assert len(changing_rewrites(snapshots(a="xxx", b="yyy"))) == 1


def test_the_scrubber_is_busy_while_it_draws_and_starts_each_system_at_its_first_stop(monkeypatch):
    stops = {"one": snapshots(post="xxyz"), "two": snapshots(post="qq")}
    curves = dict.fromkeys(stops, curve(("warm start", 4, "self")))
    panel = Scrubber({name: changing_rewrites(table) for name, table in stops.items()}, curves)
    drawn = []
    monkeypatch.setattr(panel, "figure", lambda *at: drawn.append((*at, panel.status.value)))
    monkeypatch.setattr(widgets, "_image", lambda _: "")
    panel.stop.label = "3 of 3"
    assert "postzyes" in text_of(panel)
    panel.system.value = "two"
    assert "the same at every checkpoint" in text_of(panel)
    assert [at for *at, status in drawn if "Working" in status] == [["one", 4], ["two", 1]]


@pytest.mark.parametrize("theme", THEMES)
def test_every_text_can_be_read_in_both_themes(persona, planted, monkeypatch, theme):
    pages = [opened(persona, planted).view.value]
    monkeypatch.setattr(display, "display", lambda data, **_: pages.append(data["text/html"]))
    source, output = "我非常开心", "我超级开心"
    display.note(source)
    display.rewrites(pd.DataFrame({"source": [source], "output": [output]}))
    assert {"small", "ins", "del"} <= Page(pages[-1]).tags and "gradient" in pages[0]
    assert min(least_contrast(page, theme) for page in pages) >= 4.5
    assert least_contrast('<small style="color:#777">grey</small>', theme) < 4.5
