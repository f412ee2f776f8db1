"""Finding a pretrained model on the Hugging Face hub or in a folder, and loading it safely."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from xstyle.errors import InputError
from xstyle.files import file_digest
from xstyle.terminal import say

_FILES = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.*", "merges.txt"]
_FILES += ["special_tokens_map.json", "model-*.safetensors", "model.safetensors.index.json"]
_FILES += ["chat_template.jinja", "generation_config.json"]


class Source(NamedTuple):
    """A hub name or a folder. A default is pinned to a commit, so that its results never move."""

    name: str
    revision: str | None = None
    megabytes: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Source":
        """Read `NAME` or `NAME@REVISION`. An @ in the name of a folder is part of that name."""
        name, _, revision = text.rpartition("@")
        is_whole = not name or Path(text).expanduser().is_dir()
        return cls(text) if is_whole else cls(name, revision or None)


class Located(NamedTuple):
    """`revision` is a commit, or for a folder the checksum of its weights."""

    folder: Path
    label: str  # without the folder's path, which names a machine
    revision: str

    @property
    def signature(self) -> str:
        return f"{self.label}@{self.revision[:7]}"


class Unavailable(Exception):
    """A model is not on this machine, and could not be fetched."""


def locate(source: Source) -> Located:
    """Find a model on this machine, or download it."""
    if found := try_locate(source):
        return found
    raise Unavailable(source.name)


@cache
def try_locate(source: Source) -> Located | None:
    """`locate`, but None for a model that cannot be had. A download that fails is tried once."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import HFValidationError
    from tqdm import tqdm

    if (local := Path(source.name).expanduser()).is_dir():
        digest = hashlib.sha256()
        for path in sorted(local.glob("*.safetensors")):
            digest.update(bytes.fromhex(file_digest(path)))
        return Located(local, "folder", digest.hexdigest())

    def fetch(local_files_only: bool) -> Located | None:
        try:
            folder = Path(
                snapshot_download(
                    source.name,
                    revision=source.revision,
                    allow_patterns=_FILES,
                    local_files_only=local_files_only,
                    tqdm_class=tqdm,  # as text: a widget leaves an error in a saved notebook
                )
            )
        except HFValidationError:
            raise InputError(
                f"{source.name} is no folder, nor a model's name: correct it"
            ) from None
        except Exception:  # no network shows as many kinds of error
            return None
        found = Located(folder, source.name.rpartition("/")[2], folder.name)
        return found if any(folder.glob("*.safetensors")) else None

    if (found := fetch(local_files_only=True)) or constants.HF_HUB_OFFLINE:
        return found
    size = f"{source.megabytes} MB" if source.megabytes else "size unknown"
    say(f"Downloading the model {source.name} ({size}), once.")
    return fetch(local_files_only=False)


def load(source: Source, class_for: Callable[[Any], str]) -> tuple[Any, Any]:
    """A model's tokeniser and network. Nothing that comes with it is run as code.

    `class_for` names the class in transformers that suits the model's configuration.
    """
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = locate(source).folder
    safely = {"local_files_only": True, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(folder, **safely)
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        network = getattr(transformers, class_for(config)).from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, **safely
        )
    except InputError:
        raise
    except Exception as error:  # its readers raise many kinds
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot load the model {source.name} ({cause}): give one with its "
            "tokenizer and safetensors weights, or delete a damaged download"
        ) from None
    tokeniser.pad_token = tokeniser.pad_token or tokeniser.eos_token
    tokeniser.padding_side = "right"
    return tokeniser, network.eval()
