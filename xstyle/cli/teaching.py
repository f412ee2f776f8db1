"""The lecturer's commands: assignments, the class leaderboard, slides and the course's site.

Each imports what it needs when it is called, so that `xstyle --help` stays quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from xstyle.cache import in_use
from xstyle.cli.application import (
    Force,
    Preset,
    Set,
    argument,
    command,
    one_or_many,
    option,
    parse_settings,
)
from xstyle.errors import InputError, needs_extra
from xstyle.files import check_replaceable, write_files
from xstyle.terminal import say

_KEY = Path("project.key")
_Source = Annotated[
    Path | None,
    option("DIR", "The assignments with their solutions. By default, the checkout's assignments/."),
]
_Key = Annotated[
    Path, option("FILE", "The secret from which the project's test posts are made. Never share it.")
]
_Submissions = Annotated[
    Path,
    argument("SUBMISSIONS", "A folder or a .zip, with a file, folder or .zip for each student."),
]
_Lessons = Annotated[
    Path | None,
    argument(
        "LESSONS",
        "A handout's .zip, a run, a folder of notebooks or one notebook. By default, xstyle's own.",
    ),
]


@command
@in_use()
def assign(
    out: Annotated[Path, option("DIR", "Where to write the files.")] = Path("for-students"),
    source: _Source = None,
    key: _Key = _KEY,
    preset: Preset = "laptop",
    force: Force = False,
) -> None:
    """Write the students' version of the graded assignments.

    It has no solutions and no hidden tests. The project's test posts are made from the key, which
    is created if it is missing: --preset then sets their number.
    """
    if key.resolve().is_relative_to(out.resolve()):
        raise InputError(f"students would get {key} with {out}: name another place with --key")
    with _teach_extra("xstyle assign"):
        from xstyle.course import grading
    from xstyle.course import leaderboard

    files = grading.student_files(source)
    files[leaderboard.POSTS] = leaderboard.project_posts(key, preset)
    write_files({out / name: data for name, data in files.items()}, force=force)
    print(*(out / name for name in files), sep="\n")
    say(f"Keep {key} to yourself: the project cannot be graded without it.")


@command
@in_use()
def grade(
    assignment: Annotated[str, argument("ASSIGNMENT", "Its number or its name.")],
    submissions: _Submissions,
    out: Annotated[
        Path | None, option("FILE", "The CSV file. By default grades-<assignment>.csv.")
    ] = None,
    source: _Source = None,
    key: _Key = _KEY,
    timeout: Annotated[
        int,
        Option(
            metavar="SECONDS",
            min=1,
            help="The time that a cell may take. A whole notebook may take five times as long.",
        ),
    ] = 60,
    force: Force = False,
) -> None:
    """Grade every student's submission, and write the marks as CSV.

    This RUNS THE STUDENTS' CODE with your rights: docs/teaching.md says how to contain it. A
    submission that hangs or crashes fails alone, and the column `notes` says why.
    """
    with _teach_extra("xstyle grade"):
        from xstyle.course import grading
    from xstyle.course import leaderboard
    from xstyle.report.tables import csv_bytes

    path = grading.find_assignment(assignment, source)
    out = out or Path(f"grades-{path.stem}.csv")
    check_replaceable(out, force=force)
    if grading.is_project(path):
        table = leaderboard.grade_project(submissions, key)
    else:
        table = grading.grade(path, submissions, timeout)
    write_files({out: csv_bytes(table)}, force=force)
    print(out)


@command
@in_use()
def leaderboard(
    submissions: _Submissions,
    out: Annotated[
        Path, option("FILE", "The web page. A CSV file of the same name goes beside it.")
    ] = Path("leaderboard.html"),
    key: _Key = _KEY,
    corpus: Annotated[
        list[str] | None,
        option("C", "Rank rewrites of this corpus's test posts, and not of the project's."),
    ] = None,
    metric: Annotated[
        str | None,
        option("NAME", "Rank by this. By default the project's score, or with --corpus `joint`."),
    ] = None,
    preset: Preset = "laptop",
    settings: Set = None,
    force: Force = False,
) -> None:
    """Rank a class by their files of outputs, with intervals.

    It also says who cannot be told apart. It runs no student's code, and a bad file fails alone.
    --preset and --set go with --corpus, as in `xstyle score`.
    """
    table = out.with_suffix(".csv")
    if table == out:
        raise InputError(f"{out} would be a web page: give --out a name that ends in .html")
    if settings and not corpus:
        raise InputError("the key fixes the project's settings: leave out --set, or give --corpus")
    for path in (out, table):
        check_replaceable(path, force=force)
    from xstyle.course.leaderboard import PROJECT, project_evaluator, rank
    from xstyle.runs.scoring import corpus_evaluator

    if corpus:
        evaluator = corpus_evaluator(one_or_many(corpus), preset, parse_settings(settings))
    else:
        evaluator = project_evaluator(key)
    board = rank(submissions, evaluator, metric or ("joint" if corpus else PROJECT))
    write_files({out: board.page(), table: board.csv()}, force=force)
    print(out, table, sep="\n")


@command
def slides(
    lessons: _Lessons = None,
    out: Annotated[Path, option("DIR", "Where to write the slides.")] = Path("slides"),
    force: Force = False,
) -> None:
    """Make slides of each executed notebook, as one web page that opens offline."""
    with _teach_extra("xstyle slides"):
        from xstyle.course.pages import write_slides

    print(*write_slides(lessons, out, force=force), sep="\n")


@command
def site(
    lessons: _Lessons = None,
    out: Annotated[Path, option("DIR", "Where to write the site.")] = Path("site"),
    force: Force = False,
) -> None:
    """Build the executed notebooks and the manual into a searchable static site."""
    with _teach_extra("xstyle site"):
        from xstyle.course.pages import write_site

    print(write_site(lessons, out, force=force))


@contextmanager
def _teach_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise needs_extra(what, str(error.name).partition(".")[0], "teach") from None
