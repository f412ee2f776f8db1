"""From a built-in name, paths or a DataFrame to a corpus."""

import gzip
import hashlib
import json
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from xstyle.corpus.posts import Corpus, CrossPost, Post
from xstyle.corpus.settings import DataSettings
from xstyle.errors import InputError

Sources = Any
_PLANTED: dict[str, Any] = {"planted": "zh", "planted-en": "en"}
_SPLIT_FILE = re.compile(r"(train|substitute_train|dev|test|ref\d+)\.(.+?)(?:\.gz)?")


def load_corpus(sources: Sources, settings: DataSettings = DataSettings()) -> Corpus:  # noqa: B008
    """Read a built-in corpus or a path."""
    [source] = _listed(sources)
    if source in _PLANTED:
        from xstyle.corpus.planted import generate

        return generate(_PLANTED[source], settings)
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist: give a file, a folder or a built-in name")
    name = corpus_name(sources)
    if path.is_file():
        return Corpus(name, _posts(path))
    for posts in path.glob("posts.jsonl*"):
        pairs = [json.loads(line) for f in path.glob("crossposts.jsonl*") for line in _lines(f)]
        read = _posts(posts)
        styles = sorted({post.style for post in read})
        cross = [CrossPost(p.get("user"), {s: p[s] for s in styles if s in p}) for p in pairs]
        return Corpus(name, read, cross)
    return _split_folder(path, name)


def is_generated(sources: Sources) -> bool:
    return any(str(source) in _PLANTED for source in _listed(sources))


def corpus_name(sources: Sources) -> str:
    return "+".join(Path(source).resolve().name.split(".")[0] for source in _listed(sources))


def source_fingerprint(sources: Sources, settings: DataSettings = DataSettings()) -> str:  # noqa: B008
    digest = hashlib.sha256()
    for source in _listed(sources):
        path = Path(source)
        if source in _PLANTED:
            digest.update(source.encode())
        elif not path.exists():
            raise InputError(f"{path} does not exist: give a file, a folder or a built-in name")
        else:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                if file.is_file():
                    digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:16]


def read_history(path: str | os.PathLike[str], style: str | None = None) -> list[str]:
    return [line for line in _lines(Path(path)) if line.strip()]


def _listed(sources: Sources) -> Sequence[Any]:
    return sources if isinstance(sources, list | tuple) else [sources]


def _lines(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode("utf-8").removesuffix("\n").split("\n")


def _posts(path: Path) -> list[Post]:
    posts = []
    for row in map(json.loads, _lines(path)):
        when = row.get("time")
        moment = datetime.fromisoformat(when) if when else None
        time = moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        whole_day = bool(when) and len(when) == 10
        posts.append(Post(row["text"], row["platform"], row.get("user"), time, whole_day))
    return posts


def _split_folder(folder: Path, name: str) -> Corpus:
    matches = ((_SPLIT_FILE.fullmatch(path.name), path) for path in sorted(folder.iterdir()))
    files = {(match[1], match[2]): _lines(path) for match, path in matches if match}
    styles = sorted({style for _, style in files})
    posts, notices = [], set()
    for (part, style), lines in files.items():
        if part.startswith("ref"):
            continue
        split: Any = part.removeprefix("substitute_")
        if split != part:
            notices.add("The training files are a substitute for the official training split.")
        refs = [files[key] for key in files if key[0].startswith("ref") and key[1] == style]
        target = next(other for other in styles if other != style)
        for place, line in enumerate(lines):
            given = {target: tuple(r[place] for r in refs)} if refs and part == "test" else None
            posts.append(Post(line, style, split=split, references=given))
    return Corpus(name, posts, notices=tuple(notices))
