"""Turn the rows of tables into posts, once each, and count every row that gives none.

The table that says which accounts belong to one person.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from xstyle.corpus.examples import CrossPost, Post
from xstyle.corpus.readers.cells import (
    Clock,
    as_account,
    as_text,
    column_key,
    parse_zone,
    platform_key,
    style_name,
    usual_zone,
)
from xstyle.corpus.readers.documents import BrokenRecord, NotPosts, documents_in, flag
from xstyle.corpus.readers.exports import export_layout
from xstyle.corpus.readers.records import (
    NO_TEXT,
    PRIVATE,
    FileAccount,
    Layout,
    Ledger,
    Record,
    Row,
    Table,
    intact,
    parse_columns,
    table_layout,
)
from xstyle.corpus.readers.tables import open_tables
from xstyle.errors import InputError
from xstyle.settings import DataSettings
from xstyle.text.platforms import find_platform

_REPEAT = "repeat of an earlier record"


class Labels(NamedTuple):
    """What the user said about a source whose files do not say it."""

    user: str
    platform: str


@dataclass(slots=True)
class _First:
    """The first record of a post, which may occur again."""

    post: Post
    file: FileAccount
    repost: bool
    dropped: str | None
    private: bool = False


class Collector:
    """Adds tables to a ledger. It remembers posts across files, as exports overlap."""

    def __init__(self, settings: DataSettings, ledger: Ledger) -> None:
        self.columns = parse_columns(settings.columns)
        self.columns_seen: set[str] = set()
        self._settings, self._ledger = settings, ledger
        self._zone = parse_zone(settings.zone)
        self._seen: dict[Hashable, _First] = {}
        self._left_out: list[Post] = []  # private posts
        self._spellings: dict[str, str] = {}
        self._users: dict[str | None, str | None] = {}

    def add(self, tables: Sequence[Table], labels: Labels) -> None:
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
            self._ledger.skipped[f"{table.document.path}, sheet {table.sheet}"] = reason.cause
        account = FileAccount(str(tables[0].document.path), layouts[0][1].name)
        self._ledger.files.append(account)
        for table, layout, _ in layouts:
            self.columns_seen |= table.keys
            self._add_table(table, layout, labels, account)
            for notice in table.notices:
                self._ledger.notice(f"{table.document.name}: {notice}.")

    def add_cross_posts(self, table: Table) -> None:
        """Add rows that hold a `user` and a text under the name of each platform."""
        styles = {column_key(key): style for key, style in self._spellings.items()}
        for number, row in table.rows:
            try:
                row = intact(row)
                keyed = {platform_key(key): value for key, value in row.items()}
                texts = {styles[key]: as_text(keyed[key]) for key in sorted(styles.keys() & keyed)}
                texts = {style: text for style, text in texts.items() if text}
                if len(texts) < 2:
                    raise BrokenRecord(f"it needs texts under two of {', '.join(sorted(styles))}")
                self._ledger.cross_posts.append(CrossPost(as_account(row.get("user")), texts))
            except BrokenRecord as error:
                self._report(table, number, error)

    def remove_private(self) -> None:
        """Call it last: a post's copy in a later file or sheet may be the one marked private."""
        if not self._left_out:
            return
        # A copy may have another author, as only one part of a download names the account.
        hidden = {(post.style, post.time, post.text) for post in self._left_out}
        for first in self._seen.values():
            if (first.post.style, first.post.time, first.post.text) in hidden:
                self._mark_private(first)
        ledger, left_out = self._ledger, set(map(id, self._left_out))
        ledger.posts = [post for post in ledger.posts if id(post) not in left_out]
        texts = {(post.style, post.text) for post in self._left_out}
        ledger.cross_posts = [
            pair for pair in ledger.cross_posts if texts.isdisjoint(pair.texts.items())
        ]

    def _layout(self, table: Table) -> tuple[Layout, bool]:
        layout = export_layout(table)
        is_chosen = column_key(self.columns.get("text") or "\0") in table.keys
        if layout and (layout.marks_private or not is_chosen):
            return layout, True
        return table_layout(table, self.columns), False

    def _add_table(self, table: Table, layout: Layout, labels: Labels, file: FileAccount) -> None:
        records = self._records(table, layout, file)
        platform = layout.platform or labels.platform or self._unlabelled(table, records)
        if self.columns.get("time") == "":
            for _, record in records:
                record.time = None
        times = ((number, record.time) for number, record in records)
        clock = Clock(times, self._settings.date_order, table.place)
        versions: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
        for number, record in records:
            try:
                post = self._post(record, clock, platform, labels.user or layout.owner)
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
                self._ledger.cross_posts.append(CrossPost(key[1], texts))

    def _records(self, table: Table, layout: Layout, file: FileAccount) -> list[tuple[int, Record]]:
        """The records that have words of the account's own."""
        records = []
        for number, row in table.rows:
            file.records += 1
            try:
                record = layout.record(intact(row))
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

    def _post(self, record: Record, clock: Clock, platform: str, owner: str | None) -> Post:
        name = record.platform or platform
        if not name:
            raise BrokenRecord("it has no platform", f"give one with {flag('platform', 'NAME')}")
        style = self._spellings.setdefault(platform_key(name), style_name(name))
        user = record.user or owner
        user = self._users.setdefault(user, user)  # one copy of each name
        try:
            time, whole_day = clock.read(record.time, self._zone or usual_zone(style))
        except BrokenRecord:
            if not record.private or self._settings.keeps_private:
                raise
            time, whole_day = None, False  # an error would quote a cell of a private record
        return Post(record.text, style, user, time, whole_day, record.split, record.references)

    def _keep(self, record: Record, post: Post, file: FileAccount) -> bool:
        """Add a post to the ledger, or count why not."""
        keys: list[Hashable] = [(post.style, post.user, name) for name in record.identities]
        if post.time is not None:
            keys.append((post.style, post.user, post.time, post.text))
        first = next((self._seen[key] for key in keys if key in self._seen), None)
        dropped = _REPEAT if first else None
        if not first and record.repost and self._settings.drop_reposts:
            dropped = "repost with a comment"
        first = first or _First(post, file, record.repost, dropped)
        self._seen.update(dict.fromkeys(keys, first))
        if dropped:
            file.dropped[dropped] += 1
        else:
            self._ledger.posts.append(post)
            self._ledger.generated |= record.generated
            file.posts += 1
            file.commented_reposts += record.repost
        if record.private:
            self._mark_private(first)
        return not dropped

    def _mark_private(self, first: _First) -> None:
        if first.private or first.dropped:
            return
        first.private = True
        first.file.private += 1
        if not self._settings.keeps_private:
            self._left_out.append(first.post)
            first.file.posts -= 1
            first.file.commented_reposts -= first.repost
            first.file.dropped[PRIVATE] += 1

    def _report(
        self, table: Table, number: int, error: BrokenRecord, file: FileAccount | None = None
    ) -> None:
        self._ledger.report(table.place(number), error, file, skip=self._settings.skip_broken)


_PERSON = ("person", "name", "author", "姓名", "人", "作者", "user", "用户")
_ACCOUNT = ("account", "accountid", "账号", "userid", "uid", "用户id", "id", "user", "用户")
_PLATFORM = ("platform", "平台")

Account = tuple[str, str]  # the platform's key, and the account there


def account_of(platform: str, name: str | None) -> Account:
    return column_key(platform_key(platform)), name or ""


def read_accounts(path: Path, platforms: Collection[str], encoding: str) -> dict[Account, str]:
    """Map each account to its person, from a row for each account or a column for each platform."""
    keys = {column_key(platform) for platform in platforms}
    people: dict[Account, str] = {}
    with documents_in(path) as documents:
        names = {*_PERSON, *_ACCOUNT, *_PLATFORM, *keys}
        for table in (t for one in documents for t in open_tables(one, names, encoding)):
            for number, row in table.rows:
                try:
                    for account, person in _links(table, intact(row), keys):
                        if people.setdefault(account, person) != person:
                            raise BrokenRecord(f"{account[1]!r} is also {people[account]!r}")
                except BrokenRecord as error:
                    raise InputError(f"{table.place(number)}: {error}; mend the row") from None
    if not people:
        raise InputError(
            f"{path} links no accounts: give the columns person, platform and account, "
            f"or person and one for each of {', '.join(sorted(platforms))}"
        )
    return people


def _links(table: Table, row: Row, platforms: Collection[str]) -> Iterator[tuple[Account, str]]:
    def first(keys: tuple[str, ...], unless: str = "") -> str:
        return next((key for key in keys if key in table.keys and key != unless), "\0")

    if first(_PLATFORM) in table.keys:
        account_key = first(_ACCOUNT)
        cells = {as_text(row.get(first(_PLATFORM))): row.get(account_key)}
        person = as_account(row.get(first(_PERSON, unless=account_key)))
    else:
        cells = {key: row[key] for key in row if key in platforms or find_platform(key)}
        person = as_account(row.get(first(_PERSON))) or next(
            filter(None, map(as_account, cells.values())), None
        )
    for platform, cell in cells.items():
        if person and (account := as_account(cell)):
            yield account_of(platform, account), person
