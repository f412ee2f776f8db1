"""Tie a system's output tokens to the source tokens that they stand for."""

from collections.abc import Container, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from xstyle.corpus.tokens import MENTION, NUMBER_MASK, is_address, is_number, is_word

_UNKNOWN = "<unk"


class OutputToken(NamedTuple):
    """A token of a rewrite, with its place among the source's tokens if it was copied."""

    form: str
    source_index: int | None = None


def is_copy_only(form: str) -> bool:
    """Whether a token may only come from the source: a placeholder, number or address."""
    return form == MENTION or form.startswith(_UNKNOWN) or is_number(form) or is_address(form)


def attach(
    source_forms: Sequence[str], output_forms: Sequence[str], known: Container[str] = ()
) -> list[OutputToken]:
    """Align the output of a system that cannot copy, so that it can be restored.

    An unknown-word mark takes the nearest unused source word that is not `known`, a mention
    the nearest unused mention. Those left over, and numbers that the source lacks, are dropped.
    """
    places: list[int | None] = [None] * len(output_forms)
    expected = [0] * len(output_forms)
    matcher = SequenceMatcher(None, source_forms, output_forms, autojunk=False)
    for kind, start, end, first, last in matcher.get_opcodes():
        expected[first:last] = [min(start + n, max(start, end - 1)) for n in range(last - first)]
        if kind == "equal":
            places[first:last] = range(start, end)
    unused = set(range(len(source_forms))).difference(places)
    # Moved words choose first, so that no unknown-word mark takes one of them.
    for n in sorted(range(len(places)), key=lambda n: output_forms[n].startswith(_UNKNOWN)):
        form = output_forms[n]
        if places[n] is None and is_word(form):
            fitting = [place for place in unused if _stands_for(form, source_forms[place], known)]
            if fitting:
                _, nearest = min((abs(place - expected[n]), place) for place in fitting)
                places[n] = nearest
                unused.remove(nearest)
    tokens = [
        OutputToken(form if place is None else source_forms[place], place)
        for form, place in zip(output_forms, places, strict=True)
    ]
    return ground(source_forms, tokens)


def ground(source_forms: Sequence[str], tokens: Sequence[OutputToken]) -> list[OutputToken]:
    """Turn each generated token that may only be copied into a copy, or drop it."""
    used = {token.source_index for token in tokens}
    grounded = []
    for token in tokens:
        if token.source_index is not None or (token.form and not is_copy_only(token.form)):
            grounded.append(token)
            continue
        places = [place for place, form in enumerate(source_forms) if form == token.form]
        fresh = [place for place in places if place not in used]
        if fresh or (places and token.form != MENTION):
            grounded.append(OutputToken(token.form, (fresh or places)[0]))
            used.add(grounded[-1].source_index)
    return grounded


def _stands_for(form: str, source_form: str, known: Container[str]) -> bool:
    if form.startswith(_UNKNOWN):
        return source_form != MENTION and source_form not in known and is_word(source_form)
    return form == source_form or (form == NUMBER_MASK and is_number(source_form))
