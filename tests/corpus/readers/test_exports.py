"""Whole exports: their posts, and all that must stay out. All text and accounts are made up."""

import hashlib
import tarfile
from datetime import datetime
from xml.etree import ElementTree

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.files import folder, texts, zipped
from xstyle.corpus.examples import Post
from xstyle.corpus.readers import exports
from xstyle.corpus.readers.records import Export, Layout, Record, Table
from xstyle.corpus.readers.tables import neighbour_rows
from xstyle.corpus.sources import load_corpus, read_corpus, read_history
from xstyle.errors import InputError
from xstyle.settings import DataSettings

WHEN = "2023-06-14T07:30:00Z"
SECONDS = int(datetime.fromisoformat(WHEN).timestamp())
SECRET = "the safe is behind the painting"
TABLE = f"platform,text\ntwitter,{SECRET}\n"
ME = "https://town.example/users/otter"
PUBLIC, FOLLOWERS = "https://www.w3.org/ns/activitystreams#Public", f"{ME}/followers"


def toot(content, to, cc=(), kind="Create"):
    post = {"id": content, "published": WHEN, "to": [*to], "cc": [*cc], "content": content}
    return {"type": kind, "actor": ME, "to": [*to], "cc": [*cc], "object": post}


def escaped(text):
    return text.encode().decode("latin-1")


def picture(caption):
    return {"media": [{"uri": "a.jpg", "creation_timestamp": SECONDS, "title": escaped(caption)}]}


def status(text):
    return {"timestamp": SECONDS, "data": [{"post": escaped(text)}]}


def repository(records, deleted=()):
    """A CAR file whose tree has a left child, a root entry and a right child."""
    blocks = []

    def stored(value):
        data = cbor2.dumps(value)
        name = b"\x01\x71\x12\x20" + hashlib.sha256(data).digest()
        blocks.append(name + data)
        return cbor2.CBORTag(42, b"\0" + name)

    def node(items, left=None, right=None):
        entries = []
        for key, record in items:
            shared = len("app.bsky.") if entries else 0
            entries.append(
                {"p": shared, "k": key[shared:].encode(), "v": stored(record), "t": right}
            )
        return stored({"l": left, "e": entries})

    items = sorted(records.items())
    for record in deleted:
        stored(record)
    tree = node(items[1:2], node(items[:1]), node(items[2:]))
    header = cbor2.dumps({"roots": [stored({"did": "did:plc:otter", "data": tree})], "version": 1})
    lengths = [
        bytes([size] if size < 128 else [size % 128 + 128, size // 128])
        for size in map(len, (header, *blocks))
    ]
    return b"".join(map(bytes.__add__, lengths, (header, *blocks)))


def skeet(text, links=(), **more):
    facets = [
        {"index": {"byteStart": start, "byteEnd": end}, "features": [{"uri": target}]}
        for start, end, target in links
    ]
    return {"$type": "app.bsky.feed.post", "text": text, "createdAt": WHEN, "facets": facets} | more


CAR = repository(
    {
        "app.bsky.actor.profile/self": {"description": "not a post"},
        "app.bsky.feed.like/a": {},
        "app.bsky.feed.post/a": skeet(
            "冬至 example.com/dum... or here",
            [(7, 25, "https://example.com/dumplings"), (29, 33, "https://example.com/more")],
        ),
        "app.bsky.feed.post/b": skeet("So true", embed={"$type": "app.bsky.embed.record"}),
        "app.bsky.feed.repost/a": {},
    },
    deleted=[skeet(SECRET)],
)
CHAT = {"participants": [], "messages": [{"content": SECRET}], "title": SECRET}
INSTAGRAM, FACEBOOK = "your_instagram_activity", "your_facebook_activity"
LINKEDIN_MAIL = f"CONVERSATION ID,FROM,TO,DATE,CONTENT\n1,A,B,{WHEN},{SECRET}"
REDDIT_MAIL = f"id,permalink,date,from,to,subject,body\n1,p,{WHEN},a,b,hi,{SECRET}"
REDDIT_CHAT = f"message_id,created_at,username,message,subreddit\n1,{WHEN},a,{SECRET},"
WEIBO_COMMENTS = f"id,weibo_id,created_at,user_screen_name,text\n1,2,{WHEN},邻人,{SECRET}"
# The files of each export, of which the first has posts; its posts; and its private posts.
EXPORTS = {
    "mastodon": (
        {
            "outbox.json": {
                "orderedItems": [
                    toot(
                        "<p>Tea &amp; <a>#<span>toast</span></a> &lt;b&gt;</p><p>See<br /><a>"
                        '<span class="invisible">https://</span>example.com/a</a></p>',
                        [PUBLIC],
                    ),
                    toot("<p>unlisted</p>", [FOLLOWERS], [PUBLIC]),
                    toot("<p>for followers</p>", [FOLLOWERS]),
                    toot("<p>boosted</p>", [FOLLOWERS], kind="Announce"),
                    toot(SECRET, ["https://far.example/users/vole"]),
                    toot(SECRET + " too", []),
                ]
            },
            "actor.json": {"id": ME, "preferredUsername": "otter", "followers": FOLLOWERS},
            "likes.json": {"orderedItems": ["https://far.example/1"]},
            "media_attachments/files/1.csv": TABLE,
        },
        ["Tea & #toast <b>\n\nSee\nhttps://example.com/a", "unlisted"],
        ["for followers"],
    ),
    "bluesky": ({"repo.car": CAR}, ["冬至 https://example.com/dumplings or here", "So true"], []),
    "threads": (
        {
            f"{INSTAGRAM}/threads/threads_and_replies.json": {
                "text_post_app_text_posts": [
                    picture("voilà"),
                    picture("") | {"title": escaped("two views 😅")},
                    picture(""),
                ]
            },
            f"{INSTAGRAM}/threads/liked_threads.json": {"text_post_app_likes": [picture(SECRET)]},
        },
        ["voilà", "two views 😅"],
        [],
    ),
    "instagram": (
        {
            "content/posts_1.json": [picture("harbour at noon"), picture("")],
            "content/reels.json": {"ig_reels_media": [picture("a reel")]},
            "content/archived_posts.json": {"ig_archived_post_media": [picture("put away")]},
            "content/recently_deleted_content.json": [picture(SECRET)],
            "messages/inbox/vole_1/message_1.json": CHAT,
            "messages/inbox/vole_1/posts_1.json": [picture(SECRET)],
        },
        ["harbour at noon", "a reel"],
        ["put away"],
    ),
    "linkedin": (
        {
            "Shares_77.csv": "Date,ShareLink,ShareCommentary,Visibility\n"
            '2023-06-14 07:30:00,a,"We are hiring.""\n""""\n""Say ""hi""",MEMBER_NETWORK\n'
            "2023-06-14 07:30:00,b,,\n",
            "messages.csv": LINKEDIN_MAIL,
            "Invitations.csv": f"From,To,Message\nA,B,{SECRET}",
            "Recommendations_Received.csv": f"First Name,Text\nA,{SECRET}",
            "Comments.csv": f'Date,Link,Message\n{WHEN},a,"{SECRET} \\"really\\""',
        },
        ['We are hiring.\n\nSay "hi"'],
        [],
    ),
    "reddit": (
        {
            "comments.csv": "id,permalink,date,ip,subreddit,body\n"
            f'a,/a,2023-06-14 07:30:00 UTC,192.0.2.1,tea,"Agreed.\n\n> {SECRET}\n\n>!It ends!<"\n'
            "b,/b,2023-06-14 07:30:00 UTC,,tea,[deleted]\n",
            "posts.csv": "id,permalink,date,subreddit,title,body\n"
            f"a,/c,{WHEN},tea,Which pot?,Clay or glass\nd,/d,{WHEN},tea,My shelf,[removed]\n",
            "messages.csv": REDDIT_MAIL,
            "chat_history.csv": REDDIT_CHAT,
            "drafts.csv": f"id,title,body,subreddit\n1,t,{SECRET},tea",
        },
        ["Agreed.\n\n>!It ends!<", "Which pot?\n\nClay or glass", "My shelf"],
        [],
    ),
    "facebook": (
        {
            f"{FACEBOOK}/posts/your_posts_1.json": status("my only post"),
            f"{FACEBOOK}/posts/trash.json": [status(SECRET)],
            f"{FACEBOOK}/groups/group_posts_and_comments.json": {"group_posts_v2": [status("olé")]},
            f"{FACEBOOK}/groups/files/rota.csv": TABLE,
            f"{FACEBOOK}/messages/inbox/vole_1/files/rota.csv": TABLE,
            f"{FACEBOOK}/messages/inbox/vole_1/files/broken.json": "{ // no",
            f"{FACEBOOK}/messages/inbox/vole_1/files/broken.zip": b"PK\x03\x04 no",
            f"{FACEBOOK}/messages/inbox/vole_1/files/theirs.zip": zipped({"repo.car": CAR}),
            "preferences/feed.json": [{"text": SECRET}],
            "preferences/broken.json": "{ // no",
        },
        ["my only post", "olé"],
        [],
    ),
    "weibo": (
        {
            "某人/2000000008.csv": f"bid,正文,完整日期\nAb1,晒被子,{WHEN}",
            "某人/某人_comments.csv": WEIBO_COMMENTS,
        },
        ["晒被子"],
        [],
    ),
}


@pytest.mark.parametrize("platform", EXPORTS)
def test_an_export_gives_its_own_posts_however_it_is_packed(tmp_path, platform):
    files, public, private = EXPORTS[platform]
    packed = {"a.zip": zipped(files), "b/outer.zip": zipped({"x/inner.zip": zipped(files)})}
    folder(folder(tmp_path, packed) / "c" / "export", files)
    for source in ("a.zip", "b", "c", "c/export"):
        corpus, result = read_corpus(tmp_path / source, DataSettings(user="me"))
        assert sorted(post.text for post in corpus.posts) == sorted(public)
        assert {(p.style, p.user, p.time) for p in corpus.posts} == {(platform, "me", SECONDS)}
        assert result.private == len(private)
        assert not any(word in str(result) for word in (SECRET, "vole_1", *private))
        kept = texts(tmp_path / source, keep_private=True, platform="blog")
        assert sorted(kept) == sorted(public + private)
    assert texts(tmp_path / "c" / "export" / next(iter(files)))[0] == public[0]


def test_all_exports_can_be_unpacked_into_one_folder_beside_ones_own_table(tmp_path):
    for files, _, _ in EXPORTS.values():
        folder(tmp_path, {name: files[name] for name in files if name != "Comments.csv"})
    folder(tmp_path, {"mine.csv": "platform,text\nblog,my own", "douban.csv": "text\n也是"})
    expected = [text for _, public, _ in EXPORTS.values() for text in public]
    assert sorted(texts(tmp_path)) == sorted([*expected, "my own", "也是"])


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("renamed.csv", LINKEDIN_MAIL, "CONTENT"),
        ("renamed.txt", REDDIT_MAIL, "body"),
        ("renamed.csv", REDDIT_CHAT, "message"),
        ("renamed.json", CHAT, "title"),
        ("renamed.csv", WEIBO_COMMENTS, "text"),
        ("messages/inbox/vole_1/files/rota.csv", TABLE, "text"),
        ("data/direct_messages_media/rota.csv", TABLE, "text"),
    ],
    ids=range(7),
)
def test_mail_is_never_read_whatever_the_flags(tmp_path, name, content, column):
    folder(tmp_path / "a", {name: content})
    folder(tmp_path, {"b.zip": zipped({"inner.zip": zipped({name: content})})})
    flags = {"columns": f"text={column}", "platform": "a", "keep_private": True}
    for source in (tmp_path / "a" / name, tmp_path / "a", tmp_path / "b.zip"):
        with pytest.raises(InputError, match=r"private messages|other people's") as error:
            texts(source, skip_broken=True, **flags)
        assert SECRET not in str(error.value)


def test_an_export_names_its_owner_where_it_can(tmp_path):
    files = {
        "instagram-sea.otter-2024-05-01-Ab1.zip": zipped(EXPORTS["threads"][0]),
        "outbox.json": EXPORTS["mastodon"][0]["outbox.json"],
        "repo.car": CAR,
    }
    assert {(post.style, post.user) for post in load_corpus(folder(tmp_path, files)).posts} == {
        ("threads", "sea.otter"),
        ("mastodon", "otter"),
        ("bluesky", "did:plc:otter"),
    }


def test_an_older_mastodon_archive_is_a_tar(tmp_path):
    files, public, _ = EXPORTS["mastodon"]
    with tarfile.open(tmp_path / "archive-20220101120000-ab12.tar.gz", "w:gz") as archive:
        archive.add(folder(tmp_path / ".unpacked", files), arcname=".")
    assert texts(tmp_path) == texts(next(tmp_path.glob("*.gz"))) == public


def test_a_bluesky_quote_is_a_comment_on_a_repost(tmp_path):
    assert "So true" not in texts(folder(tmp_path, {"repo.car": CAR}), drop_reposts=True)


@given(place=st.integers(0, len(CAR) - 1), junk=st.none() | st.binary(min_size=1, max_size=2))
def test_a_damaged_repository_never_gives_other_posts(tmp_path_factory, place, junk):
    data = CAR[:place] + (b"" if junk is None else junk + CAR[place + len(junk) :])
    path = folder(tmp_path_factory.getbasetemp(), {"damaged.car": data}) / "damaged.car"
    try:
        assert texts(path) == EXPORTS["bluesky"][1]
    except InputError as error:
        assert "not a whole Bluesky repository" in str(error)


def test_a_collection_of_reddit_comments_keeps_its_authors(tmp_path):
    table = {"a.csv": f"author,permalink,date,subreddit,body\nann,/a,{WHEN},tea,> as it stands"}
    [post] = load_corpus(folder(tmp_path, table), DataSettings(platform="reddit")).posts
    assert (post.user, post.text) == ("ann", "> as it stands")


@pytest.mark.parametrize(
    ("page", "platform"),
    [(f"{FACEBOOK}/posts/your_posts_1.html", "Facebook"), ("content/posts_1.html", "Instagram")],
)
def test_a_download_in_html_is_refused_with_the_cure(tmp_path, page, platform):
    files = {page: "<html></html>", "messages/inbox/vole_1/files/rota.csv": TABLE}
    folder(tmp_path, {"a.zip": zipped(files)})
    for source in (tmp_path / "a.zip", folder(tmp_path / "b", files), tmp_path / "b" / page):
        with pytest.raises(InputError, match=f"HTML: ask {platform}.*JSON"):
            texts(source)


def test_a_download_may_come_in_parts_of_which_one_has_the_posts(tmp_path):
    parts = {
        "1.zip": zipped({f"{FACEBOOK}/posts/media/1.jpg": b"\xff\xd8\xff"}),
        "2.zip": zipped({f"{FACEBOOK}/posts/your_posts_1.json": [status("hello")]}),
        "3.zip": zipped({f"{FACEBOOK}/messages/inbox/vole_1/message_1.json": CHAT}),
    }
    corpus = load_corpus(sorted(folder(tmp_path, parts).iterdir()))
    assert [post.text for post in corpus.posts] == ["hello"]
    assert corpus.notices[0].startswith("1.zip holds no file of posts, only media")
    with pytest.raises(InputError, match="only media"):
        texts(tmp_path / "1.zip")


def test_a_history_leaves_out_private_posts_and_says_so(tmp_path, caplog):
    files, public, private = EXPORTS["mastodon"]
    assert read_history(folder(tmp_path, files), "mastodon") == public
    assert "private posts were left out (1)" in caplog.text
    assert read_history(tmp_path, "mastodon", keep_private=True) == public + private


def guestbook_table(document, text):
    if not text.start(20).startswith("<guestbook"):
        return None
    rows = [{"words": entry.text, **entry.attrib} for entry in ElementTree.fromstring(text.start())]
    return Table(document, "guestbook", ["words", "when"], enumerate(rows, 1), "entry")


def guestbook_layout(table):
    if table.kind != "guestbook":
        return None
    [profile] = neighbour_rows(table.document, "profile")
    return Layout("Guestbook", lambda row: Record(row["words"], row["when"]), profile["name"])


def test_a_new_format_needs_only_its_row_in_the_table(tmp_path, monkeypatch):
    files = {
        "entries.xml": f'<guestbook><entry when="{WHEN}">Lovely stay</entry></guestbook>',
        "profile.json": {"name": "otter"},
        "drafts.csv": f"text\n{SECRET}",
    }
    folder(folder(tmp_path, {"a.zip": zipped(files)}) / "b", files)
    export = Export(
        "guestbook",
        guestbook_layout,
        own_files=r"entries\.xml",
        from_text=guestbook_table,
        neighbours={r"entries\.xml": r"profile\.json"},
    )
    monkeypatch.setattr(exports, "EXPORTS", [*exports.EXPORTS, export])
    for source in ("a.zip", "b", "b/entries.xml"):
        assert load_corpus(tmp_path / source).posts == [
            Post("Lovely stay", "guestbook", "otter", SECONDS)
        ]


@pytest.mark.parametrize(
    ("pattern", "records", "posts", "originals"),
    [
        ("weibo-crawler/*1.csv", 5, 4, 3),
        ("weibo-crawler/*1.json", 5, 4, 3),
        ("weibo-crawler/*2.csv", 2, 2, 2),
        ("weiboSpider/*.csv", 5, 3, 2),
        ("weiboSpider/*.json", 4, 3, 2),
        ("weiboSpider/*.txt", 4, 3, 2),
        ("nghuyong-WeiboSpider/*user_id*", 4, 3, 2),
        ("nghuyong-WeiboSpider/*keyword*", 2, 2, 2),
        ("tofu/*.xlsx", 9, 5, 4),
        ("douban-backup/*.csv", 3, 2, 2),
        ("twitter/data/tweets.js", 4, 3, 3),
        ("twitter/data/account.js", 1, 0, 0),
        ("facebook/*.json", 4, 2, 2),
        ("mastodon/outbox.json", 7, 3, 3),
        ("threads/*/threads/*.json", 3, 2, 2),
        ("instagram/*/media/posts_1.json", 3, 2, 2),
        ("instagram/*/media/reels.json", 1, 1, 1),
        ("linkedin/Shares.csv", 3, 2, 2),
        ("reddit/posts.csv", 2, 2, 2),
        ("reddit/comments.csv", 2, 1, 1),
        ("bluesky/repo.car", 6, 3, 2),
    ],
)
def test_each_sample_gives_its_known_counts(shared, tmp_path, pattern, records, posts, originals):
    [sample] = (shared / "samples").glob(pattern)
    nameless = tmp_path / "download"  # so that only the content can tell the format
    nameless.write_bytes(sample.read_bytes())
    for path in (sample, nameless):
        [file] = read_corpus(path, DataSettings(keep_private=True))[1].files
        assert (file.records, file.posts) == (records, posts)
        assert file.posts + file.dropped.total() == records
        settings = DataSettings(keep_private=True, drop_reposts=True)
        assert len(read_corpus(path, settings)[0].posts) == originals
