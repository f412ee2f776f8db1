"""`xstyle bench`."""

from typing import Annotated

from typer import Option

from xstyle.commands.options import CORPUS, Preset, Set, one_or_many, parse_settings, parse_time

_ONLY = Option(
    metavar="NAME,...", help="Of goal, adversarial, training, decoding, latency and uma."
)
_PATIENCE = Option(metavar="TIME", help="The CPU time that each side of `goal` may train for.")


def bench(
    as_json: Annotated[bool, Option("--json", help="Print every row as JSON.")] = False,
    corpus: Annotated[list[str], CORPUS] = ["planted-en"],  # noqa: B006
    only: Annotated[str | None, _ONLY] = None,
    patience: Annotated[str, _PATIENCE] = "9m",
    preset: Preset = "laptop",
    settings: Set = None,
) -> None:
    """Measure training and decoding speed, each beside a rival."""
    seconds, changes = parse_time(patience) or 0, parse_settings(settings)
    from xstyle.speed import suite

    results = suite.bench(
        one_or_many(corpus), preset, only=only, settings=changes, patience=seconds
    )
    print(results.to_json() if as_json else results)
