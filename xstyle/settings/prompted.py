"""The settings of the prompted language model, and the rules for a server's address."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from xstyle.errors import InputError
from xstyle.settings.ranges import Count

ADDRESS = "prompted.address"
PLACEHOLDER = re.compile(r"\{(text|to|history|limit)\}")
_WITHHELD = re.compile(r"withheld-[0-9a-f]{12}")


@dataclass(frozen=True, kw_only=True)
class PromptedSettings:
    """The `prompted.` settings."""

    # A hub name, perhaps with @REVISION, or a folder. With `address`, the server's name for it.
    model: str = ""
    address: str = field(default="", repr=False)  # of an OpenAI-compatible server; never stored
    prompt: str = ""  # with {text}, and perhaps {to}, {history} and {limit}
    history: Literal["none", "latest", "similar"] = "latest"  # which earlier posts it is shown
    posts: Count = 5  # how many
    temperature: float = 0.0
    max_tokens: int = 0  # of a reply; 0 for the server's own limit, or one by the post's length
    likelihoods: bool = True  # a model on this machine also scores texts, for UMA and MRR
    guarded: bool = False  # score it as `transfer --shorten` gives it, like the + systems
    parallel: Count = 4  # requests to a server at once
    timeout: float = 120.0  # seconds, for one request
    retries: int = 6

    def check(self) -> None:
        """No message repeats the address, as it may hold a password."""
        if "://" in self.model:
            raise InputError(
                "prompted.model is an address: give that as --address (prompted.address), and "
                "the server's name for the model as --llm (prompted.model)"
            )
        if self.prompt and "{text}" not in self.prompt:
            raise InputError(
                "the prompt has no {text}: write that where the post should stand. "
                "--prompt takes a file, and prompted.prompt the prompt itself"
            )
        if not self.timeout:
            raise InputError("prompted.timeout=0: choose a number of seconds above 0")
        if self.address and not is_withheld(self.address):
            _check_address(self.address)
        if self.address and not self.model:
            raise InputError("a server needs the name of a model: give --llm (prompted.model)")


def base_url(address: str) -> str:
    return address.strip().rstrip("/").removesuffix("/chat/completions")


def is_withheld(address: str) -> bool:
    return bool(_WITHHELD.fullmatch(address))


def without_address(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted settings as they are stored and read back. A checksum tells two servers apart, but
    leads to neither, so that nobody's run or model can make xstyle send posts anywhere."""
    address = str(settings.get(ADDRESS) or "")
    if not address or is_withheld(address):
        return dict(settings)
    checksum = hashlib.sha256(base_url(address).encode(errors="replace")).hexdigest()
    return {**settings, ADDRESS: f"withheld-{checksum[:12]}"}


def _check_address(address: str) -> None:
    try:
        parts = urlsplit(base_url(address))
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or re.search(r"[\s\x00-\x1f]", base_url(address)):
        raise InputError("the address is no URL: write it like http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "the address holds a password or a query: leave that out, and put the key in the "
            "environment variable OPENAI_API_KEY"
        )
