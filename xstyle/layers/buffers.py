"""A home among the weights for tables that are counted, not learnt."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn


class Buffers(nn.Module):
    """Buffers whose size depends on the corpus, so that they take the size of what is loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.zeros(0))

    def fill(self, **tables: Tensor) -> None:
        for name, table in tables.items():
            setattr(self, name, table.to(getattr(self, name).device).contiguous())
        for name, member in vars(type(self)).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        self.fill(**{name: torch.empty_like(state_dict[prefix + name]) for name in self._buffers})
        super()._load_from_state_dict(state_dict, prefix, *args)
