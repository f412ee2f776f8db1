"""The manual is true: its code runs, its links lead somewhere, and its tables are current."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

from xstyle import InputError, presets
from xstyle.corpus.readers import exports
from xstyle.corpus.sources import load_corpus
from xstyle.settings import DataSettings

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
every_page = pytest.mark.parametrize("name", PAGES)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

BRIEF = {
    "data.planted_posts": 400,
    "data.held_out": 4,
    "train.warm_steps": 2,
    "train.critic_steps": 1,
    "train.steps": 1,
    "train.adapt_steps": 1,
    "train.dev_cases": 2,
    "eval.personal_cases": 1,
    "eval.judge_steps": 1,
    "eval.resamples": 10,
}


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(name, *languages):
    return [(kind, code) for kind, code in BLOCK.findall(read(PAGES[name])) if kind in languages]


@pytest.fixture(scope="module")
def made_up():
    """Generated posts, as a table with the platforms that the manual's examples name."""
    corpus = load_corpus("planted-en", DataSettings(planted_authors=12, planted_posts=400))
    platform = {"journal": "facebook", "microblog": "twitter"}
    rows = [(p.user, platform[p.style], int(p.time), p.text) for p in corpus.posts]
    table = pd.DataFrame(rows, columns=["user", "platform", "seconds", "text"])
    return table.assign(time=[datetime.fromtimestamp(s, UTC).isoformat() for s in table["seconds"]])


@pytest.fixture
def readers_folder(made_up, tmp_path, monkeypatch, without_workers, no_figures):
    """An empty folder but for the reader's own files. Every preset is smoke, made briefer."""
    monkeypatch.chdir(tmp_path)
    made_up.drop(columns="seconds").to_csv("posts.csv", index=False)
    tweets, statuses = (made_up[made_up["platform"] == p] for p in ("twitter", "facebook"))
    with zipfile.ZipFile("twitter-archive.zip", "w") as archive:
        items = [
            {"tweet": {"id_str": str(row.Index), "full_text": row.text, "created_at": row.time}}
            for row in tweets.itertuples()
        ]
        archive.writestr("data/tweets.js", f"window.YTD.tweets.part0 = {json.dumps(items)}")
        account = json.dumps([{"account": {"username": "me", "accountId": "1"}}])
        archive.writestr("data/account.js", f"window.YTD.account.part0 = {account}")
    with zipfile.ZipFile("facebook-download.zip", "w") as archive:
        items = [
            {"timestamp": r.seconds, "data": [{"post": r.text}]} for r in statuses.itertuples()
        ]
        archive.writestr("posts/your_posts_1.json", json.dumps(items))
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "reference").symlink_to(ROOT / "runs" / "reference")
    monkeypatch.setattr("xstyle.corpus.sources.fetch_public", lambda _: tmp_path / "posts.csv")
    budget = presets._budget
    monkeypatch.setattr(presets, "_budget", lambda _, *rest: budget("smoke", *rest) | BRIEF)
    # `make smoke` executes every notebook, so here `xstyle run` executes none.
    monkeypatch.setattr("xstyle.workflows.notebooks.run_chain", lambda *_, **__: None)


def run_line(line, command):
    words = shlex.split(line, comments=True)
    target = None
    if words[-2:-1] == [">"]:
        *words, _, target = words
    match words:
        case ["xstyle", *arguments]:
            result = command(*arguments)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            if target:
                Path(target).write_text(result.stdout, encoding="utf-8")
        case ["python", script]:
            runpy.run_path(script, run_name="__main__")
        case ["make", *goals]:  # these run the tests themselves, so make only plans them
            subprocess.run(["make", "--dry-run", "-C", ROOT, *goals], check=True)
        case ["pip", "install", package]:  # installing is what made this environment
            extras = tomllib.loads(read(ROOT / "pyproject.toml"))["project"][
                "optional-dependencies"
            ]
            assert package in [".", *(f".[{extra}]" for extra in extras)]
        case _:
            assert not words, f"this test cannot run: {line}"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")
@every_page
def test_its_commands_and_code_run(name, readers_folder, command):
    names = {"__name__": "__main__"}
    assert blocks(name, "sh", "python"), "a page shows its reader something to run"
    for language, code in blocks(name, "sh", "python"):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
            if "from xstyle" in code:  # a module, which a script is not
                runpy.run_path(file[1])
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                run_line(line, command)


@every_page
def test_no_command_hides_in_a_block_that_is_not_run(name):
    assert {kind for kind, _ in BLOCK.findall(read(PAGES[name]))} <= {"sh", "python", "text"}


def anchors(path):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(path)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=os.path.basename)
def test_its_links_lead_somewhere(path):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(path))):
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_pages_that_the_code_names_exist():
    code = "\n".join(read(path) for path in ROOT.glob("xstyle/**/*.py"))
    assert set(re.findall(r"docs/([\w-]+\.md)", code)) <= set(PAGES)


@pytest.mark.slow
def test_the_result_tables_are_those_of_the_references():
    tables = runpy.run_path(str(ROOT / "benchmarks" / "tables.py"))
    shown = []
    for path in tables["PAGES"]:
        shown += re.findall(r"<!-- table: (\S+) -->", read(path))
        assert tables["filled"](read(path)) == read(path), "stale: run `make tables`"
    assert sorted(shown) == sorted(tables["TABLES"])


@pytest.mark.skipif(sys.platform == "win32", reason="cron runs a POSIX shell")
@pytest.mark.parametrize("status", [0, 1, 3])
def test_the_cron_line_mails_the_verdict_and_keeps_the_status(tmp_path, status):
    page = (ROOT / "docs" / "nightly.md").read_text(encoding="utf-8")
    [line] = re.findall(r"^\d+ \d+ \* \* \* (.*)$", page, re.MULTILINE)
    stub = tmp_path / "xstyle" / ".venv" / "bin" / "xstyle"
    stub.parent.mkdir(parents=True)
    stub.write_text(f"#!/bin/sh\necho table; echo progress >&2; echo verdict; exit {status}\n")
    stub.chmod(0o755)
    environment = {**os.environ, "HOME": str(tmp_path)}
    night = subprocess.run(["sh", "-c", line], env=environment, capture_output=True, text=True)
    assert (night.returncode, night.stdout, night.stderr) == (status, "verdict\n", "")
    assert "%" not in line  # cron reads it as a line break


def test_no_documented_command_is_piped_or_has_its_failure_ignored():
    """A scheduler sees only the exit status, so no line that users copy may lose it."""
    texts = [path.read_text(encoding="utf-8") for path in ROOT.glob(".github/workflows/*.yml")]
    for page in PAGES.values():
        texts += page.read_text(encoding="utf-8").split("```")[1::2]
    loses = re.compile(r"\b(xstyle|make) [a-z][^#\n]* \|\|? .*|continue-on-error")
    assert [found[0] for text in texts if (found := loses.search(text))] == []


def test_the_example_of_an_export_format_reads_such_a_file(tmp_path, monkeypatch):
    (code,) = (code for _, code in blocks("api.md", "python") if code.startswith("# chirper.py"))
    example = {}
    exec(code, example)
    monkeypatch.setattr(exports, "EXPORTS", (example["EXPORT"], *exports.EXPORTS))
    chirps = [
        {"words": "For all", "at": 1700000000, "audience": "all"},
        {"words": "For friends", "at": 1700000001, "audience": "friends"},
        {"words": "Not mine", "at": 1700000002, "audience": "all", "shared_from": "bob"},
    ]
    (tmp_path / "chirps.json").write_text(json.dumps({"owner": "ann", "chirps": chirps}))
    (post,) = load_corpus(tmp_path / "chirps.json").posts
    assert (post.text, post.user, post.style, post.time) == (
        "For all",
        "ann",
        "chirper",
        1700000000,
    )
    monkeypatch.undo()
    with pytest.raises(InputError, match="no known format; if 'chirps' has the posts"):
        load_corpus(tmp_path / "chirps.json")
