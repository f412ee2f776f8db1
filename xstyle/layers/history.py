"""Reading an author's earlier posts, and relating them to the new one."""

import torch
from torch import Tensor, nn

from xstyle.layers.attention import MultiHeadAttention, Sequences


class HistoryEncoder(nn.Module):
    """One vector per earlier post: a BiLSTM's two last states (persona paper, Eqs. 3 and 4).

    Each direction is half the width, so that Eq. 9 can add the result to a post vector.
    Our addition, `word_skip`: also add the post's word vectors, each scaled by a gate on
    its LSTM state. A last state alone needs far longer to learn to remember single words.
    """

    def __init__(self, width: int, layers: int, *, word_skip: bool) -> None:
        super().__init__()
        self.forwards, self.backwards = (
            nn.ModuleList(nn.LSTM(width, width // 2, batch_first=True) for _ in range(layers))
            for _ in range(2)
        )
        self.word_gate = nn.Linear(2 * width, 1) if word_skip else None

    def forward(self, posts: Sequences) -> Tensor:
        # posts: (N, T, D). Two one-way LSTMs over padding are several times
        # faster on a CPU than one bidirectional LSTM over a packed batch.
        lengths = posts.is_real.sum(dim=1, keepdim=True)  # (N, 1)
        rows = torch.arange(len(lengths), device=lengths.device)[:, None]
        places = torch.arange(posts.is_real.shape[1], device=lengths.device)
        mirrored = torch.where(posts.is_real, lengths - 1 - places, places)  # (N, T)
        states = posts.vectors
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            ahead = forwards(states)[0]  # Eq. 3
            behind = backwards(states[rows, mirrored])[0][rows, mirrored]  # Eq. 4
            states = torch.cat([ahead, behind], dim=-1)  # (N, T, D)
        last = torch.cat([ahead[rows, lengths - 1][:, 0], behind[:, 0]], dim=-1)  # (N, D)
        if self.word_gate is None:
            return last
        gates = self.word_gate(torch.cat([states, posts.vectors], dim=-1)).sigmoid()[..., 0]
        gates = gates * posts.is_real  # (N, T)
        return last + (gates[:, None] @ posts.vectors)[:, 0] / lengths.sqrt()


class BiAttention(nn.Module):
    """Let the post and the history each attend to the other (persona paper, Eqs. 5 to 9).

        v_p = z_p + Attention(queries z_p, keys z_h)    post-aware
        v_h = z_h + Attention(queries z_h, keys z_p)    history-aware

    A direction that is switched off leaves its side unchanged.
    """

    def __init__(self, width: int, heads: int, *, post_aware: bool, history_aware: bool) -> None:
        super().__init__()
        self.post_aware = MultiHeadAttention(width, heads) if post_aware else None
        self.history_aware = MultiHeadAttention(width, heads) if history_aware else None

    def forward(self, post: Sequences, history: Sequences) -> tuple[Sequences, Sequences]:
        return (
            _enriched(post, history, self.post_aware),  # Eq. 8
            _enriched(history, post, self.history_aware),  # Eq. 9
        )


def _enriched(own: Sequences, other: Sequences, attention: MultiHeadAttention | None) -> Sequences:
    if attention is None:
        return own
    return own._replace(vectors=own.vectors + attention(own.vectors, attention.read(other)))
