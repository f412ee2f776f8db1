import errno
import os
import subprocess
import sys

import pytest
import typer

import xstyle
from xstyle.cli import app
from xstyle.errors import RunError, Stopped, TrainingError
from xstyle.settings import Settings


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --corpus nowhere.csv", "nowhere.csv"),
        ("run --corpus one-style.csv", "one style"),
        ("run --corpus no-text.csv", "text"),
        ("run --corpus empty.csv", "empty.csv"),
        ("run --preset lapotp", "'laptop'"),
        ("run --only presona", "'persona'"),
        ("run --set train.stesp=2", "'train.steps'"),
        ("run --set train.steps=many", "train.steps"),
        ("run --set train.steps", "KEY=VALUE"),
        ("run --set model.width=1000000", "model.width"),
        ("run --set data.min_words=500", "data.min_words"),
        ("run --seeds 0", "--seeds"),
        ("run --jobs 0", "--jobs"),
        ("run --max-time soon", "30m"),
        ("run --out empty.csv", "is a file"),
        ("run --out .", "holds notebooks"),
        ("train persona --corpus planted --from nowhere", "nowhere"),
        ("transfer nowhere --to chat hello", "nowhere"),
        ("settings trian.steps", "'train.steps'"),
        ("settings --system presona", "'persona'"),
        ("pack notebooks", "not a run"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one-style.csv").write_text("platform,text\nblog,one two three\n")
    (tmp_path / "no-text.csv").write_text("platform,likes\nblog,1\nchat,2\n")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "notebooks").mkdir()
    result = command(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("error", "status", "has_traceback"),
    [
        (Stopped("out of time"), 1, False),
        (RunError("a cell failed"), 3, False),
        (TrainingError("the loss is NaN"), 3, False),
        (OSError(errno.ENOSPC, "full"), 3, False),
        (ZeroDivisionError(), 3, True),
        (KeyboardInterrupt(), 130, False),
        (KeyboardInterrupt(15), 143, False),
    ],
)
def test_each_failure_has_its_status(command, monkeypatch, error, status, has_traceback):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("xstyle.workflows.pipeline.run", fail)
    result = command("run")
    assert result.exit_code == status
    assert ("Traceback" in result.stderr) == has_traceback


@pytest.mark.slow
def test_transfer_answers_line_for_line(finished, posts, command):
    folder = finished.path / "models" / "persona"
    flags = ["transfer", folder, "--to", "chat", "--history", posts]
    typed = command(*flags, "bane dilo indeed.").stdout
    piped = command(*flags, input="\ufeffbane dilo indeed.\r\n\r\nhttps://example.org/天".encode())
    assert piped.stdout.split("\n")[:2] == [typed.removesuffix("\n"), ""]
    assert piped.stdout.count("\n") == 3
    assert "'chat'" in command("transfer", folder, "--to", "caht", input="").stderr
    assert str(folder) in command("transfer", finished.path, "--to", "chat", "hi").stderr


@pytest.mark.slow
def test_help_is_light_and_an_ascii_console_does_not_crash():
    def start(*words):
        environment = {**os.environ, "PYTHONIOENCODING": "ascii:strict"}
        line = [sys.executable, "-X", "importtime", "-m", "xstyle", *words]
        return subprocess.run(line, capture_output=True, env=environment)

    helped = start("--help")
    assert b"transfer" in helped.stdout
    assert not [
        name for name in (b"numpy", b"torch", b"pandas", b"pydantic") if name in helped.stderr
    ]
    cleaned = start("run", "--preset", "天气")
    assert cleaned.returncode == 2
    assert b"\\u5929" in cleaned.stderr


@pytest.mark.slow
def test_every_public_name_is_there():
    assert all(callable(getattr(xstyle, name)) for name in xstyle.__all__)


def test_help_explains_every_flag():
    commands = typer.main.get_command(app).commands
    flags = [(name, flag) for name in commands for flag in commands[name].params]
    assert [(name, flag.name) for name, flag in flags if not flag.help] == []


def test_settings_lists_every_setting_with_its_value_range_and_meaning(command):
    lines = command("settings").stdout.splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == list(Settings().flat())
    assert command(
        "settings", "model.layers", "--preset", "paper", "--system", "mssrnet"
    ).stdout == (
        "model.layers = 6  (a whole number from 1 to 64)\n    The layers of the encoder.\n"
    )
    listed = command("settings", "--system", "dgst").stdout
    assert "\nrival.budget =" in listed and "\nmssrnet." not in listed
