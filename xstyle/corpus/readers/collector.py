"""Collect the posts of all sources, once each, and count every record that gives none."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from xstyle.corpus.examples import SUBSTITUTE, CrossPost, Post, References, Split
from xstyle.corpus.readers import exports
from xstyle.corpus.readers.cells import (
    TimeParser,
    as_account,
    as_text,
    column_key,
    parse_zone,
    platform_key,
    require_post_size,
    style_name,
    usual_zone,
)
from xstyle.corpus.readers.documents import (
    BrokenRecord,
    Document,
    NotPosts,
    documents_in,
    flag,
    open_text,
)
from xstyle.corpus.readers.records import (
    NO_TEXT,
    PRIVATE,
    Layout,
    Record,
    Table,
    header_names,
    parse_columns,
    require_row,
    table_layout,
)
from xstyle.errors import InputError
from xstyle.settings import DataSettings
from xstyle.text.platforms import find_platform

_REPEAT = "repeat of an earlier record"
_SPLITS: dict[str, Split] = {
    "train": "train",
    "substitute_train": "train",
    "dev": "dev",
    "valid": "dev",
    "test": "test",
}


@dataclass
class FileCounts:
    """One file's records: each is among its `posts`, or counted under one reason in `dropped`."""

    path: str
    format: str
    records: int = 0
    posts: int = 0
    commented_reposts: int = 0  # among the posts
    private: int = 0  # posts, kept or not
    dropped: Counter[str] = field(default_factory=Counter)


@dataclass
class ReadResult:
    """The posts read so far, and what became of every other record and file."""

    posts: list[Post] = field(default_factory=list)
    cross_posts: list[CrossPost] = field(default_factory=list)
    files: list[FileCounts] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # file or sheet -> why it was not read
    broken: list[str] = field(default_factory=list)  # where, and what is wrong
    notices: list[str] = field(default_factory=list)
    generated: bool = False

    @property
    def private(self) -> int:
        return sum(file.private for file in self.files)

    @property
    def undated(self) -> int:
        """The posts that have an author, and so a place in a history, but no time."""
        return sum(post.time is None and post.user is not None for post in self.posts)

    def report(
        self, place: str, error: BrokenRecord, file: FileCounts | None, *, skip: bool
    ) -> None:
        """Count a broken record if such are skipped, and else stop."""
        if not skip:
            raise InputError(
                f"{place}: {error}: {error.cure}, or pass {flag('skip_broken')}"
            ) from None
        self.broken.append(f"{place}: {error}")
        if file:
            file.dropped["broken"] += 1

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)


class Labels(NamedTuple):
    """The values of `--user` and `--platform` for one source."""

    user: str
    platform: str


@dataclass(slots=True)
class _FirstSeen:
    """The first record of a post, which may occur again."""

    post: Post
    file: FileCounts
    comments_on_repost: bool
    dropped: str | None
    private: bool = False


class Collector:
    """Adds sources to a `ReadResult`. It remembers posts across files, as exports overlap.

    A record is a repeat if its account has an earlier one with the same post id, or with the same
    time and text.
    """

    def __init__(self, settings: DataSettings, result: ReadResult) -> None:
        self.columns = parse_columns(settings.columns)
        self.columns_seen: set[str] = set()
        self._settings, self._result = settings, result
        self._zone = parse_zone(settings.zone)
        self._seen: dict[Hashable, _FirstSeen] = {}
        self._left_out: list[Post] = []  # private posts
        self._spellings: dict[str, str] = {}
        self._users: dict[str | None, str | None] = {}

    def add_path(self, path: Path, labels: Labels) -> str | None:
        """Add a file, folder or archive. If it gives nothing, return why, or raise an error."""
        with documents_in(path, exports.RULES) as documents:
            chosen, before, refusal = (
                exports.files_to_read(documents),
                len(self._result.files),
                None,
            )
            if exports.are_split_files(chosen):
                _read_split_files(chosen, self._settings, self._result)
            else:
                refusal = self._add_files(documents, chosen, labels)
            if len(self._result.files) > before:
                return None
            return exports.why_no_posts(path, documents, refusal)

    def add_tables(self, tables: Sequence[Table], labels: Labels) -> None:
        """Add one file's tables. Raises `NotPosts` if none of them holds posts."""
        layouts, refusals = [], []
        for table in tables:
            try:
                layouts.append((table, *self._layout(table)))
            except NotPosts as refusal:
                refusals.append((table, refusal))
        if not layouts:
            raise max(refusals, key=lambda pair: len(pair[0].columns))[1]
        # The other sheets of an export are lists and mail, whatever their columns are called.
        if any(is_export for _, _, is_export in layouts):
            for table in (table for table, _, is_export in layouts if not is_export):
                refusals.append((table, NotPosts(table.label, "holds no posts", "")))
            layouts = [entry for entry in layouts if entry[2]]
        for table, reason in refusals:
            self._result.skipped[f"{table.document.path}, sheet {table.sheet}"] = reason.cause
        counts = FileCounts(str(tables[0].document.path), layouts[0][1].name)
        self._result.files.append(counts)
        for table, layout, _ in layouts:
            self.columns_seen |= table.keys
            self._add_table(table, layout, labels, counts)
            for notice in table.notices:
                self._result.notice(f"{table.document.name}: {notice}.")

    def remove_private(self) -> None:
        """Drop private posts. Call it last: a post's copy in a later file may carry the mark."""
        if not self._left_out:
            return
        # A copy may have another author, as only one part of a download names the account.
        hidden = {(post.style, post.time, post.text) for post in self._left_out}
        for first in self._seen.values():
            if (first.post.style, first.post.time, first.post.text) in hidden:
                self._mark_private(first)
        result, left_out = self._result, set(map(id, self._left_out))
        result.posts = [post for post in result.posts if id(post) not in left_out]
        texts = {(post.style, post.text) for post in self._left_out}
        result.cross_posts = [
            pair for pair in result.cross_posts if texts.isdisjoint(pair.texts.items())
        ]

    def _add_files(
        self, documents: Sequence[Document], chosen: Sequence[Document], labels: Labels
    ) -> NotPosts | None:
        """If only one file is chosen, and it holds no posts, return why."""
        self._result.skipped.update(exports.unread_files(documents, chosen))
        names = header_names(self.columns)
        files = exports.SourceFiles(documents, chosen, names, self._settings.encoding)
        refusal, has_tables, pairs = None, False, exports.CROSS_POSTS_FILE
        # Text files come late, as they count only by themselves; cross-posts need the platforms.
        for document in sorted(chosen, key=lambda d: (d.name == pairs, d.suffix == ".txt")):
            try:
                tables = files.tables(document)
                if document.name == pairs and self._result.posts:
                    self._add_cross_posts(tables[0])
                    continue
                is_loose = tables[0].kind == "plain lines"
                if is_loose and not document.named and (has_tables or document.suffix != ".txt"):
                    raise NotPosts(document.label, "is loose text, read only when named", "name it")
                self.add_tables(tables, labels)
                has_tables |= not is_loose
            except NotPosts as error:
                self._result.skipped[str(document.path)] = error.cause
                refusal = error if len(chosen) == 1 else None
        return refusal

    def _add_cross_posts(self, table: Table) -> None:
        """Add rows that hold a `user` and a text under the name of each platform."""
        styles = {column_key(key): style for key, style in self._spellings.items()}
        for number, row in table.rows:
            try:
                row = require_row(row)
                keyed = {platform_key(key): value for key, value in row.items()}
                texts = {styles[key]: as_text(keyed[key]) for key in sorted(styles.keys() & keyed)}
                texts = {style: text for style, text in texts.items() if text}
                if len(texts) < 2:
                    raise BrokenRecord(f"it needs texts under two of {', '.join(sorted(styles))}")
                self._result.cross_posts.append(CrossPost(as_account(row.get("user")), texts))
            except BrokenRecord as error:
                self._report(table, number, error)

    def _layout(self, table: Table) -> tuple[Layout, bool]:
        """A table's layout, and whether that is an export's."""
        layout = exports.export_layout(table)
        is_chosen = column_key(self.columns.get("text") or "\0") in table.keys
        if layout and (layout.marks_private or not is_chosen):
            return layout, True
        return table_layout(table, self.columns), False

    def _add_table(self, table: Table, layout: Layout, labels: Labels, file: FileCounts) -> None:
        records = self._records(table, layout, file)
        exported = table.export.platform if table.export and layout is table.layout else None
        platform = exported or labels.platform or self._unlabelled(table, records)
        if self.columns.get("time") == "":
            for _, record in records:
                record.time = None
        times = ((number, record.time) for number, record in records)
        time_parser = TimeParser(times, self._settings.date_order, table.place)
        versions: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
        for number, record in records:
            try:
                post = self._post(record, time_parser, platform, labels.user or layout.owner)
            except BrokenRecord as error:
                self._report(table, number, error, file)
                continue
            if not self._keep(record, post, file):
                continue
            if record.crosspost:
                versions[record.crosspost, post.user][post.style] = post.text
        for key in sorted(versions, key=lambda key: (len(key[0]), key[0])):
            if len(versions[key]) > 1:
                texts = dict(sorted(versions[key].items()))
                self._result.cross_posts.append(CrossPost(key[1], texts))

    def _records(self, table: Table, layout: Layout, file: FileCounts) -> list[tuple[int, Record]]:
        """The records that have words of the account's own."""
        records = []
        for number, row in table.rows:
            file.records += 1
            try:
                record = layout.record(require_row(row))
            except BrokenRecord as error:
                self._report(table, number, error, file)
                continue
            if record.dropped or not record.text:
                file.dropped[record.dropped or NO_TEXT] += 1
            else:
                records.append((number, record))
        return records

    def _unlabelled(self, table: Table, records: Sequence[tuple[int, Record]]) -> str:
        """The platform of rows that state none, where the user has not said either."""
        if not records or any(record.platform for _, record in records):
            return ""
        stem, cure = as_text(table.document.stem), flag("platform", "NAME")
        platform = next(filter(find_platform, (table.sheet, stem)), None)
        if platform or (stem and table.kind == "plain lines"):
            table.notices.append(f"its name is taken as its platform; to choose one, pass {cure}")
            return platform or stem
        raise InputError(
            f"{table.label} has no platform column: label the file with {cure}, "
            "or name the column with --columns platform=NAME"
        )

    def _post(
        self, record: Record, time_parser: TimeParser, platform: str, owner: str | None
    ) -> Post:
        name = record.platform or platform
        if not name:
            raise BrokenRecord("it has no platform", f"give one with {flag('platform', 'NAME')}")
        style = self._spellings.setdefault(platform_key(name), style_name(name))
        user = record.user or owner
        user = self._users.setdefault(user, user)  # one copy of each name
        try:
            time, whole_day = time_parser.read(record.time, self._zone or usual_zone(style))
        except BrokenRecord:
            if not record.private or self._settings.keeps_private:
                raise
            time, whole_day = None, False  # an error would quote a cell of a private record
        return Post(record.text, style, user, time, whole_day, record.split, record.references)

    def _keep(self, record: Record, post: Post, file: FileCounts) -> bool:
        """Keep a post, or count the reason for dropping it."""
        keys: list[Hashable] = [(post.style, post.user, name) for name in record.identities]
        if post.time is not None:
            keys.append((post.style, post.user, post.time, post.text))
        first = next((self._seen[key] for key in keys if key in self._seen), None)
        dropped = _REPEAT if first else None
        if not first and record.comments_on_repost and self._settings.drop_reposts:
            dropped = "repost with a comment"
        first = first or _FirstSeen(post, file, record.comments_on_repost, dropped)
        self._seen.update(dict.fromkeys(keys, first))
        if dropped:
            file.dropped[dropped] += 1
        else:
            self._result.posts.append(post)
            self._result.generated |= record.generated
            file.posts += 1
            file.commented_reposts += record.comments_on_repost
        if record.private:
            self._mark_private(first)
        return not dropped

    def _mark_private(self, first: _FirstSeen) -> None:
        if first.private or first.dropped:
            return
        first.private = True
        first.file.private += 1
        if not self._settings.keeps_private:
            self._left_out.append(first.post)
            first.file.posts -= 1
            first.file.commented_reposts -= first.comments_on_repost
            first.file.dropped[PRIVATE] += 1

    def _report(
        self, table: Table, number: int, error: BrokenRecord, file: FileCounts | None = None
    ) -> None:
        self._result.report(table.place(number), error, file, skip=self._settings.skip_broken)


def _read_split_files(
    documents: Sequence[Document], settings: DataSettings, result: ReadResult
) -> None:
    """Read a benchmark's `train.STYLE`, `dev.STYLE`, `test.STYLE` and `refN.STYLE` files.

    Every line is added unchanged and in order, since other systems' outputs align with them.
    """
    files: dict[tuple[str, str], Document] = {}
    for document in documents:
        part, style = exports.SPLIT_FILE.fullmatch(document.name).groups()  # type: ignore[union-attr]
        if files.setdefault((part, style), document) is not document:
            raise InputError(f"{document.label} is there twice, once packed: remove one")
    styles = sorted({style for part, style in files if part in _SPLITS})
    given = _reference_files(files, styles)
    for (part, style), document in files.items():
        if part not in _SPLITS:
            continue
        if part == "substitute_train":
            if ("train", style) in files:
                result.skipped[str(document.path)] = "is a substitute for a file that is there"
                continue
            result.notice(SUBSTITUTE)
        split, lines = _SPLITS[part], _lines(document, settings.encoding)
        counts = FileCounts(str(document.path), "split file", len(lines))
        if split == "test":
            posts = _test_posts(document, style, lines, given[style], settings.encoding)
        else:
            posts = []
            for number, line in enumerate(lines, 1):
                try:
                    require_post_size(line)
                except BrokenRecord as error:
                    place = f"{document.label}, line {number}"
                    result.report(place, error, counts, skip=settings.skip_broken)
                    continue
                if line.strip():
                    posts.append(Post(line, style, None, None, False, split))
                else:
                    counts.dropped[NO_TEXT] += 1
        counts.posts = len(posts)
        result.files.append(counts)
        result.posts += posts


def _reference_files(
    files: dict[tuple[str, str], Document], styles: Sequence[str]
) -> dict[str, list[tuple[str, Document]]]:
    """For each source style, its reference files by number, each with its target style."""
    found = defaultdict(list)
    pairs = {f"{one}.{other}": (one, other) for one in styles for other in styles if one != other}
    if len(styles) == 2:
        pairs |= {styles[0]: (styles[0], styles[1]), styles[1]: (styles[1], styles[0])}
    numbered = sorted((int(part[3:]), part, name) for part, name in files if part not in _SPLITS)
    for _, part, name in numbered:
        if name not in pairs or ("test", pairs[name][0]) not in files:
            raise InputError(
                f"{files[part, name].label} does not say which test file it rewrites into which "
                f"style: name it {part}.SOURCE.TARGET, from the styles {', '.join(styles)}"
            )
        source, target = pairs[name]
        found[source].append((target, files[part, name]))
    return found


def _test_posts(
    document: Document,
    style: str,
    lines: list[str],
    reference_files: Sequence[tuple[str, Document]],
    encoding: str,
) -> list[Post]:
    for number, line in enumerate(lines, 1):
        try:
            require_post_size(line)
            if not line.strip():
                raise BrokenRecord("it is blank")
        except BrokenRecord as error:
            raise InputError(
                f"{document.label}, line {number}: {error}, and leaving it out would shift the "
                "references and outputs: remove it from each of these files"
            ) from None
    columns: dict[str, list[list[str]]] = defaultdict(list)
    for target, file in reference_files:
        columns[target].append(_lines(file, encoding))
        if len(columns[target][-1]) != len(lines):
            raise InputError(
                f"{file.label} has {len(columns[target][-1])} lines, but {document.name} has "
                f"{len(lines)}: give one reference for each line"
            )

    def references(place: int) -> References | None:
        return {to: tuple(texts[place] for texts in sets) for to, sets in columns.items()} or None

    return [
        Post(line, style, split="test", references=references(place))
        for place, line in enumerate(lines)
    ]


def _lines(document: Document, encoding: str) -> list[str]:
    lines = [line for _, line in open_text(document.label, document.read(), encoding).lines()]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines
