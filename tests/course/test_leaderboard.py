"""Learning platforms' exports, the project's posts and marks, and the leaderboard."""

import io
import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from xstyle.corpus.planted import slot_options
from xstyle.course import leaderboard
from xstyle.errors import InputError
from xstyle.runs.folder import json_lines
from xstyle.workflows.notebooks import code_cells, read_notebook

PROJECT = Path(__file__).parents[2] / "assignments" / "4_project.ipynb"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The key, the students' posts, and a folder of outputs from right and wrong systems."""
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("secrets.token_hex", lambda size: "ab" * size)
        posts = leaderboard.project_posts(folder / "key", "smoke")
    records = list(map(json.loads, posts.splitlines()))
    (cell,) = (c for c in code_cells(read_notebook(PROJECT)) if "def rewrite" in c.source)
    exec(cell.source, names := {})
    solution = names["rewrite"]

    def commonest(text, to, _):
        end = 0 if to == "journal" else -1
        return solution(text, to, [" ".join(words[end] for words in slot_options("en").values())])

    systems = {
        "=solution<b>": solution,
        "twin": solution,
        "copy": lambda text, to, history: text,
        "stock": lambda text, to, history: f"{text} so good, fr!! ✨",
        "commonest": commonest,
        "history": lambda text, to, history: "".join(history[-1:]),
    }
    (folder / "class").mkdir()
    for name, system in systems.items():
        outputs = [system(r["source"], r["target_style"], r["history"]) for r in records]
        lines = [{"id": r["id"], "output": text} for r, text in zip(records, outputs, strict=True)]
        (folder / "class" / f"{name}.jsonl").write_bytes(json_lines(lines))
    tries = [line | {"seed": seed} for seed in (0, 1) for line in lines]
    (folder / "class" / "tries.jsonl").write_bytes(json_lines(tries))
    (folder / "class" / "short.jsonl").write_bytes(json_lines(lines[1:]))
    return folder, posts


@pytest.mark.parametrize("form", ["folder", "zip", "zip of the folder"])
def test_an_export_gives_each_students_files(tmp_path, form):
    files = {
        "Ann Lee_7_assignsubmission_file_/work.ipynb": b"ann",
        "Ann Lee_7_assignsubmission_file_/.ipynb_checkpoints/work.ipynb": b"old",
        "bo_LATE_1_2_A1.IPYNB": b"bo",
        "王芳.zip": zipped({"a/b.ipynb": b"wang", "__MACOSX/a/._b.ipynb": b"", "c.txt": b""}),
        "A1_cy_attempt_2026.txt": b"a receipt",
        "A1_cy_attempt_2026_mine.ipynb": b"cy",
        "di.ipynb": b"di",
        "di.zip": b"cut short",
        ".DS_Store": b"",
    }
    place = tmp_path / "class.zip"
    above = "class/" * (form != "zip")
    place.write_bytes(zipped({above + name: data for name, data in files.items()}))
    if form == "folder":
        zipfile.ZipFile(place).extractall(tmp_path)
        place = tmp_path / "class"
    students = leaderboard.read_export(place, ".ipynb")
    with pytest.raises(InputError, match=r"di\.zip cannot be read"):
        students.pop("di.zip")()
    assert {name: [*read().values()] for name, read in students.items()} == {
        "Ann Lee_7_assignsubmission_file_": [b"ann"],
        "bo_LATE_1_2_A1": [b"bo"],
        "王芳": [b"wang"],
        "A1_cy_attempt_2026_mine": [b"cy"],
        "di.ipynb": [b"di"],
    }


@pytest.mark.slow
def test_students_get_neither_the_answers_nor_a_way_to_generate_them(project, planted, tmp_path):
    folder, posts = project
    cases = leaderboard.project_evaluator(folder / "key").cases()
    answers = {text for c in cases for text in c.references if text != c.example.text}
    assert len(answers) > 20 and not any(answer in posts.decode() for answer in answers)
    assert {c.example.text for c in cases}.isdisjoint(post.text for post in planted.test)
    assert leaderboard.project_posts(folder / "key", "laptop") == posts
    assert leaderboard.project_posts(tmp_path / "key", "smoke") != posts
    secret = json.loads((tmp_path / "key").read_bytes())
    assert int(secret["seed"], 16) > 2**64
    (tmp_path / "key").write_text(json.dumps(secret | {"checksum": "another xstyle's"}))
    with pytest.raises(InputError, match="other posts"):
        leaderboard.project_evaluator(tmp_path / "key")


@pytest.mark.slow
def test_only_reading_the_history_earns_the_projects_marks(project):
    folder, _ = project
    table = leaderboard.grade_project(folder / "class", folder / "key").set_index("student")
    assert table["marks"][table["marks"] > 0].to_dict() == {"=solution<b>": 20, "twin": 20}
    assert table["score"]["commonest"] > table["score"]["copy"] > 0
    assert "several seeds" in table["notes"]["tries"]
    assert table["notes"]["short"].startswith("short.jsonl has 39 outputs")


@pytest.mark.slow
def test_the_leaderboard_says_who_cannot_be_told_apart(project, command, tmp_path):
    folder, out = project[0], tmp_path / "board.html"
    result = command("leaderboard", folder / "class", "--key", folder / "key", "--out", out)
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "board.csv", index_col="student")
    assert list(table.index[:2]) == ["'=solution<b>", "twin"]
    assert list(table.index[-2:]) == ["short", "tries"]
    assert table[["best rank", "worst rank"]][:2].to_numpy().tolist() == [[1, 2], [1, 2]]
    assert table["cannot be told from"].iloc[0] == "twin"
    assert "copy (control)" in table["cannot be told from"]["copy"]
    assert table["low"]["twin"] < table["project"]["twin"] < table["high"]["twin"]
    page = out.read_text(encoding="utf-8")
    assert "=solution&lt;b&gt;" in page and "solution<b>" not in page and "several seeds" in page


def test_the_key_is_never_written_among_the_students_files(command, tmp_path):
    result = command("assign", "--out", tmp_path, "--key", tmp_path / "key")
    assert result.exit_code == 2 and not any(tmp_path.iterdir())
