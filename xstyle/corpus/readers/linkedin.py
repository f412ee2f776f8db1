"""A LinkedIn export: `Shares.csv`, which names no author."""

from xstyle.corpus.readers.cells import as_post_text, as_text
from xstyle.corpus.readers.documents import NotPosts
from xstyle.corpus.readers.records import Export, Layout, Record, Row, Table

_CURE = "give Shares.csv or the whole export"


def _layout(table: Table) -> Layout | None:
    if "sharecommentary" in table.keys:
        return Layout("LinkedIn export", _record)
    if {"firstname", "lastname", "jobtitle", "text"} <= table.keys:
        raise NotPosts(table.label, "holds recommendations, not posts", _CURE)
    is_comments = table.document.stem.lower().startswith("comments")
    if is_comments and table.keys - {""} == {"date", "link", "message"}:
        raise NotPosts(table.label, "holds comments, not posts", _CURE)
    return None


def _record(row: Row) -> Record:
    # LinkedIn puts quotation marks around each line break.
    text = as_text(as_post_text(row.get("sharecommentary")).replace('"\n"', "\n"))
    link = as_text(row.get("sharelink"))
    return Record(text, row.get("date"), identities=(link,) if link else ())


EXPORT = Export(
    "linkedin",
    _layout,
    own_files=r"shares(?:_\w+)?\.csv",
    other_files=r"(?:invitations|(?:recommendations|endorsement)_(?:given|received)\w*)\.csv$",
)
