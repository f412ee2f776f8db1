"""Whether a rewrite spoilt anything."""

import re

# The checker has patterns of its own, so that it cannot share a fault with the tokeniser.
_PLACEHOLDER = re.compile(r"<unk[^\s>]*>?|@USER\b|<LINK>|<pad>|</?s>|_num_")
_LINK = re.compile(r"(?:https?://|(?<![a-z0-9@])www\.)[a-z0-9][!#-'*-;=?-Z\\^-~]*", re.I | re.A)
_MENTION = re.compile(r"(?<![A-Za-z0-9])@\w+")
_ANY_MENTION = re.compile(r"@\w+")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")


def blemishes(source: str, output: str) -> list[str]:
    """List what makes a rewrite unfit to publish: placeholders, and spoilt or invented facts."""
    links_in, links_out = _links(source), _links(output)
    prose_in, prose_out = _LINK.sub(" ", source), _LINK.sub(" ", output)
    found = {
        "placeholder": set(_PLACEHOLDER.findall(output)) - set(_PLACEHOLDER.findall(source)),
        "lost link": links_in - links_out,
        "mangled link": links_out - links_in,
        "mangled mention": set(_MENTION.findall(prose_out))
        - {"@USER", *_ANY_MENTION.findall(prose_in)},
        "new number": set(_NUMBER.findall(prose_out)) - set(_NUMBER.findall(prose_in)),
    }
    return [f"{kind}: {text}" for kind, texts in found.items() for text in sorted(texts)]


def _links(text: str) -> set[str]:
    return {link.rstrip(".,;:!?'*") for link in _LINK.findall(text)}
