"""The copy gate: at each step, copy a source token or write a word."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from xstyle.layers.attention import Sequences
from xstyle.layers.scripts import EDIT, LONGEST_EDIT

NEAR = 4  # skips this long or longer share one bias
LONGEST_DROP = 3  # a longer skip must be a whole clause


class Cursor(NamedTuple):
    """Where the decoder stands before each step."""

    place: Tensor  # (B, S): the first source token not yet copied or skipped
    run: Tensor  # (B, S): 0 after a copy, n after n edited words, LONGEST_EDIT + 1 when inventing

    @classmethod
    def before(cls, moves: Tensor) -> "Cursor":
        """The cursor before each of the moves (B, S), and after the last: (B, S + 1)."""
        moves = nn.functional.pad(moves, (1, 0), value=EDIT)
        steps = torch.arange(moves.shape[1], device=moves.device)
        run = steps - (steps * (moves >= 0)).cummax(dim=1).values
        run = torch.where(moves < EDIT, LONGEST_EDIT + 1, run.clamp(max=LONGEST_EDIT + 1))
        return cls((moves + 1).cummax(dim=1).values, run)


class CopyGate(nn.Module):
    """One softmax over the moves: copy source token j, INVENT a word, or EDIT one in.

    Our addition to the papers' decoders, which spend a short budget just learning to copy.
    Copying only goes forwards, so skipping tokens deletes them, and copying the source's
    end mark finishes the output. Unknown words pass through like any other.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.at_cursor = nn.Linear(width, width)
        self.run = nn.Embedding(LONGEST_EDIT + 2, width)
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.skip = nn.Linear(width, NEAR + 1)
        self.write = nn.Linear(width, 2)
        with torch.no_grad():
            self.skip.bias.copy_(torch.tensor([3.0, 0.0, -1.0, -1.0, -3.0]))  # start as a copier

    def hint(self, source: Tensor, cursor: Cursor) -> Tensor:
        """Tell the decoder which source token is next. source: (B, T, D); result: (B, S, D)."""
        rows = torch.arange(len(source), device=source.device)[:, None]
        return self.at_cursor(source[rows, cursor.place]) + self.run(cursor.run)

    def forward(self, states: Tensor, keys: Sequences, cursor: Cursor) -> Tensor:
        """Log-probabilities (B, S, T + 2), so that INVENT (-2) and EDIT (-1) index from the end."""
        skipped = _places(keys.is_real) - cursor.place[..., None]  # (B, S, T)
        copying = self.query(states) @ keys.vectors.mT / states.shape[-1] ** 0.5
        copying = copying + self.skip(states).gather(-1, skipped.clamp(0, NEAR))
        copying = copying.masked_fill((skipped < 0) | ~keys.is_real[:, None], -torch.inf)
        return torch.cat([copying, self.write(states)], dim=-1).log_softmax(dim=-1)


class CutRules(NamedTuple):
    """Which skips a rewrite may make: a few plain words, or whole clauses."""

    is_boundary: Tensor  # (B, T): a clause may begin or end just before this token
    is_fact: Tensor  # (B, T): a name, number, mention or unknown word
    is_long: Tensor  # (B,): too long for the target style, so clauses with facts may go

    def allowed(self, place: Tensor) -> Tensor:
        """Which source tokens (B, T) may be copied next from `place` (B, 1)."""
        skipped = _places(self.is_fact) - place
        facts_before = self.is_fact.cumsum(dim=1) - self.is_fact.long()
        keeps_facts = facts_before == facts_before.gather(1, place)
        is_clause = self.is_boundary & self.is_boundary.gather(1, place)
        is_short = skipped <= LONGEST_DROP
        return (keeps_facts & (is_short | is_clause)) | (
            is_clause & ~is_short & self.is_long[:, None]
        )


def _places(tokens: Tensor) -> Tensor:
    return torch.arange(tokens.shape[1], device=tokens.device)
