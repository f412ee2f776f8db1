"""Times, accounts and platforms, however a table spells them."""

from datetime import UTC, date, datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.files import HEADER, at, table
from xstyle.corpus.sources import load_corpus
from xstyle.errors import InputError


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("2023-06-14T07:30:00Z", "2023-06-14T07:30Z"),
        ("2023-06-14 07:30:00+0530", "2023-06-14T02:00Z"),
        ("2023-06-14 07:30 GMT+8", "2023-06-13T23:30Z"),
        ("2023-06-14 07:30:00 UTC", "2023-06-14T07:30Z"),
        ("2023/6/4 7:30", "2023-06-04T07:30Z"),
        ("14/06/2023 07:30", "2023-06-14T07:30Z"),
        ("6/14/23 7:30 PM", "2023-06-14T19:30Z"),
        ("1 June 2023 00:00", "2023-06-01T00:00Z"),
        ("Wed Jun 14 07:30:00 +0000 2023", "2023-06-14T07:30Z"),
        ("2023年6月4日 下午7:30", "2023-06-04T19:30Z"),
        ("２０２３年６月４日 7时30分", "2023-06-04T07:30Z"),
        ("1686727800", "2023-06-14T07:30Z"),
        ("1686727800000", "2023-06-14T07:30Z"),
        ("45091.3125", "2023-06-14T07:30Z"),
        *((digits, "2023-06-14T07:30Z") for digits in ("20230614073000", "202306140730")),
        ("2023061407", "2023-06-14T07:00Z"),
        ("20230614T0730", "2023-06-14T07:30Z"),
        ("07:30 14/06/2023", "2023-06-14T07:30Z"),
        *((day, "2023-06-14") for day in ("45091", "20230614", "June 14, 2023", "14.6.2023")),
    ],
)
def test_spellings_of_a_time(read, spelt, meant):
    [post] = read(table([HEADER, ["a", "b", spelt, "c"]])).posts
    whole_day = len(meant) == 10
    assert (post.time, post.whole_day) == (at(meant + "T00:00Z" * whole_day), whole_day)


@pytest.mark.parametrize(
    "spelt",
    [
        *("June 2023", "14 June", "3分钟前", "31/31/2023", "1 Jun 2023 7:30 CST", "03 04 2023"),
        *("7", "2023", "2023.5", "202306", "230614", "70623", "14062023", "20231399"),
        *("2306140730", "230614073000", "140620230730", "2.02306E+11", "230614 0730"),
    ],
)
def test_a_time_that_needs_guessing_is_refused(read, spelt):
    content = table([HEADER, ["a", "b", spelt, "c"]])
    with pytest.raises(InputError, match=r"posts\.csv, line 2.*not a full date"):
        read(content)
    assert read(content, columns="time=").posts[0].time is None


@pytest.mark.slow
@given(
    moment=st.datetimes(datetime(1990, 1, 1), datetime(2025, 1, 1)),
    form=st.sampled_from(["%Y", "%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]),
    kind=st.sampled_from([str, int, float]),
)
def test_a_date_in_digits_is_that_date_or_is_refused(moment, form, kind):
    digits = moment.strftime(form)
    frame = pd.DataFrame({"platform": ["a"], "time": [kind(digits)], "text": ["b"]})
    if "%d" in form:
        meant = datetime.strptime(digits, form).replace(tzinfo=UTC)
        assert load_corpus(frame).posts[0].time == meant.timestamp()
    else:
        with pytest.raises(InputError, match="not a full date"):
            load_corpus(frame)


def test_day_or_month_first_is_settled_by_the_column_or_the_flag(read):
    def first_day(*days, **settings):
        corpus = read(table([HEADER, *(["a", "b", day, "c"] for day in days)]), **settings)
        return date(1970, 1, 1).toordinal() + corpus.posts[0].time / 86400

    assert first_day("03/04/2023", "13/04/2023") == date(2023, 4, 3).toordinal()
    assert first_day("03/04/2023", "04/13/2023") == date(2023, 3, 4).toordinal()
    assert first_day("03/04/2023", date_order="day-first") == date(2023, 4, 3).toordinal()
    assert first_day("23/4/3") == date(2023, 4, 3).toordinal()
    with pytest.raises(InputError, match=r"line 3: '03/04/2023'.*--date-order"):
        first_day("04/04/2023", "03/04/2023")
    with pytest.raises(InputError, match="day-first or year-first"):
        first_day("23/04/03")


def test_a_zone_applies_only_where_none_is_stated_and_split_columns_join(read):
    content = "platform,date,time,text\nweibo,2023-06-14,07:30,a\nx,,2023-06-14T07:30Z,b"
    times = [post.time for post in read(content, zone="America/New_York").posts]
    assert times == [at("2023-06-14T11:30Z"), at("2023-06-14T07:30Z")]
    with pytest.raises(InputError, match="unknown time zone"):
        read(content, zone="Moon/Base")


@pytest.mark.parametrize("spelt", ["1,234,567", "1.234.567", "１２３４５６７", "1234567.0"])
def test_spellings_of_an_account_number(read, spelt):
    assert read(table([HEADER, [spelt, "a", "", "b"]])).posts[0].user == "1234567"


def test_names_of_one_platform_are_one_style(read):
    corpus = read("platform,text\nX,a\ntwitter,b\nReddit,c\nreddit,d\n脸书,e")
    assert [post.style for post in corpus.posts] == ["X", "X", "Reddit", "Reddit", "facebook"]
