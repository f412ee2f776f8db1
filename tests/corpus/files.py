"""Write the files that the readers' tests read."""

import csv
import io
import json
import zipfile
from datetime import datetime

from xstyle.corpus.sources import load_corpus
from xstyle.settings import DataSettings

HEADER = ["user", "platform", "time", "text"]


def at(iso):
    return datetime.fromisoformat(iso).timestamp()


def texts(source, **settings):
    return [post.text for post in load_corpus(source, DataSettings(**settings)).posts]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(as_bytes(content))
    return root


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return data.getvalue()


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", **dialect).writerows(rows)
    return file.getvalue()


def as_bytes(content):
    if isinstance(content, dict | list):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content
