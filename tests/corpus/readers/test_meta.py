"""Facebook's download. All text and accounts are made up."""

import json

import pytest

from tests.corpus.files import texts, write


@pytest.mark.parametrize(
    "wrap",
    [list, lambda items: {"status_updates": items}, lambda items: {"group_posts_v2": items}],
)
def test_facebook_text_is_mended_before_trimming_and_other_files_stay_out(tmp_path, wrap):
    said = [
        "voilà",
        "收工了😅",
        "with @[1:2048:Sam Lee] today",
    ]  # the first two end in 0xA0 and 0x85
    items = [
        {"timestamp": 1685604600 + n, "data": [{}, {"post": text.encode().decode("latin-1")}]}
        for n, text in enumerate(said)
    ]
    write(tmp_path / "posts" / "your_posts_1.json", json.dumps(wrap([*items, {"timestamp": 1}])))
    write(tmp_path / "search" / "history.json", json.dumps([{"text": "a private search"}]))
    comment = {"timestamp": 1, "data": [{"comment": {"comment": "elsewhere"}}]}
    write(tmp_path / "comments" / "comments.json", json.dumps([comment]))
    assert texts(tmp_path, platform="facebook") == ["voilà", "收工了😅", "with Sam Lee today"]
