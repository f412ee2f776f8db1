import pytest

from xstyle.hub import Source


@pytest.mark.parametrize(
    ("text", "name", "revision"),
    [
        ("org/model", "org/model", None),
        ("org/model@a10cc15", "org/model", "a10cc15"),
        ("gpt2@main", "gpt2", "main"),
        ("me@work", "me@work", None),
        ("~/me@work", "~/me@work", None),
        ("me@work@0f3d", "me@work", "0f3d"),
    ],
)
def test_a_revision_follows_an_at_sign_unless_a_folder_has_that_name(
    tmp_path, monkeypatch, text, name, revision
):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "me@work").mkdir()
    assert Source.parse(text) == Source(name, revision)
