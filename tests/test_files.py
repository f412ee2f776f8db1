import errno
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xstyle import InputError
from xstyle.files import write_atomically, write_files, write_folder

ACTS = st.tuples(st.sampled_from(["user", "xstyle", "force"]), st.sampled_from(["a.csv", "表 b"]))


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(ACTS, max_size=8))
def test_only_force_replaces_what_the_user_wrote_last(acts):
    with tempfile.TemporaryDirectory() as folder:
        is_users = {}
        for turn, (who, name) in enumerate(acts):
            path, data = Path(folder, name), f"{who} {turn}".encode()
            if who == "user":
                path.write_bytes(data)
            elif who == "xstyle" and is_users.get(name):
                before = path.read_bytes()
                with pytest.raises(InputError, match="--force"):
                    write_files({path: data})
                assert path.read_bytes() == before
                continue
            else:
                write_files({path: data}, force=who == "force")
            assert path.read_bytes() == data
            is_users[name] = who == "user"


def test_one_refusal_writes_nothing(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="b exists"):
        write_files({tmp_path / "a": b"1", tmp_path / "b": b"2"})
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_write_that_loses_nothing_needs_no_force(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "same").write_text("2")
    write_files({tmp_path / "empty": b"1", tmp_path / "same": b"2"})
    assert (tmp_path / "empty").read_text() == "1"


def test_not_even_force_replaces_a_folder_or_writes_below_a_file(tmp_path):
    (tmp_path / "file").write_text("mine")
    for path in (tmp_path, tmp_path / "file" / "inner"):
        with pytest.raises(InputError, match="--out"):
            write_files({path: b"1"}, force=True)


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    write_folder(tmp_path / "run", {"results": b"old"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        write_atomically(tmp_path / "run" / "results", b"new")
    with pytest.raises(OSError, match="full"):
        write_folder(tmp_path / "run", {"results": b"new"})
    assert [path.name for path in tmp_path.rglob("*")] == ["run", "results"]
    assert (tmp_path / "run" / "results").read_bytes() == b"old"
