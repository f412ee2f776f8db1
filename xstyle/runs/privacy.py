"""Whose posts a run was made from, and what a copy for others must not say of them."""

import os
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

from xstyle.corpus.planted import PLANTED
from xstyle.corpus.public import PUBLIC_NAMES
from xstyle.corpus.readers.documents import documents_in
from xstyle.corpus.readers.values import as_text
from xstyle.corpus.sources import source_fingerprint
from xstyle.runs.experiments import Records
from xstyle.runs.plan import Plan
from xstyle.text.platforms import find_platform

NAMING_SETTINGS = ("data.user", "data.accounts", "data.columns")  # whose values can name a person
RESTRICTED = ("weibo-douban",)  # built in, but its terms forbid passing the texts on
PRIVATE_NAME, WITHHELD = "private corpus", "withheld"
_BUILT_IN = (*PLANTED, *PUBLIC_NAMES)
_USUAL_STYLES = ("0", "1", "neg", "pos", "negative", "positive", "formal", "informal")

Origin = Literal["public", "restricted", "private"]
Manifest = dict[str, Any]


def describe_origin(plan: Plan) -> dict[str, Any]:
    """For the manifest's `data`. A corpus is built in only if it was asked for by its name."""
    sources = list(plan.corpus) if isinstance(plan.corpus, list | tuple) else [plan.corpus]
    own = [source for source in sources if not (isinstance(source, str) and source in _BUILT_IN)]
    if not own:
        found = "restricted" if set(sources) & set(RESTRICTED) else "public"
        return {"origin": found, "naming_styles": []}
    files = "/".join(name for source in own for name in _file_names(source)).casefold()
    authors = {str(post.user).casefold() for post in plan.dataset.train}
    styles = filter(_may_name, plan.dataset.styles)
    naming = [style for style in styles if style.casefold() in files or style.casefold() in authors]
    return {"origin": "private", "naming_styles": naming}


def origin(manifest: Manifest) -> Origin:
    """An adapted model holds the posts that it came from, and those are unknown."""
    data, identity = manifest["data"], manifest["identity"]
    if identity["start_from"] or any(map(identity["overrides"].get, NAMING_SETTINGS)):
        return "private"
    if data["name"] in PLANTED and identity["corpus"] == source_fingerprint(data["name"]):
        return "public"
    found: Origin = data.get("origin", "private")
    return found


def without_accounts(manifest: Manifest) -> Manifest:
    """Blank the reading options that can name a person, and the paths of local models."""
    manifest = deepcopy(manifest)
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        for name, value in settings.items():
            is_path = isinstance(value, str) and (value.startswith("~") or Path(value).anchor)
            if is_path or (value and name in NAMING_SETTINGS):
                settings[name] = WITHHELD
    return manifest


def anonymous(manifest: Manifest) -> Manifest:
    """The manifest without any name from a private corpus. The styles keep their order."""
    is_private, manifest = origin(manifest) == "private", without_accounts(manifest)
    if not is_private:
        return manifest
    data = manifest["data"]
    naming = data.get("naming_styles", [*filter(_may_name, data["styles"])])
    styles = {s: f"style-{n}" for n, s in enumerate(data["styles"], 1) if s in naming}
    telling = [data["name"], *styles, '"', "“"]  # a notice may quote a post
    for entry in manifest["experiments"]:
        entry["notices"] = [n for n in entry["notices"] if not any(t in n for t in telling)]
    for settings in (manifest["settings"], manifest["identity"]["overrides"]):
        if styles and settings.get("data.platform"):
            settings["data.platform"] = WITHHELD
        if settings.get("prompted.prompt"):  # it may quote posts
            settings["prompted.prompt"] = WITHHELD
    data["styles"] = [styles.get(style, style) for style in data["styles"]]
    data.update(name=PRIVATE_NAME, origin="private", naming_styles=[])
    return manifest


def renamed(rows: Records, old: Manifest, new: Manifest) -> Records:
    """The rows of `old`, with their directions named as in `new`, which is of the same data."""
    pairs = list(zip(old["data"]["styles"], new["data"]["styles"], strict=True))
    names = {f"{a}>{b}": f"{c}>{d}" for a, c in pairs for b, d in pairs}
    return [row | {"direction": names.get(row["direction"], row["direction"])} for row in rows]


def _may_name(style: str) -> bool:
    return not find_platform(style) and style.casefold() not in _USUAL_STYLES


def _file_names(source: Any) -> Iterator[str]:
    if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).exists():
        yield path.name
        with documents_in(path) as documents:
            yield from (as_text(str(document.path)) for document in documents)
