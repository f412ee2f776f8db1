"""Beam search over a recurrent decoder."""

import torch
from torch import Tensor

from xstyle.layers.recurrent_coders import Cue, Decoder, WordTable


@torch.no_grad()
def beam_search(
    decoder: Decoder,
    words: WordTable,
    cue: Cue,
    *,
    quotas: Tensor,
    limits: Tensor,
    beam: int,
    marks: tuple[int, int],
) -> tuple[Tensor, Tensor]:
    """Outputs (B, beam, T), each closed by the end mark, and their log p (B, beam), best first.

    Row b gets from 1 to `limits[b]` words, and word w at most `quotas[b, w]` times. `marks` are
    the start and end ids. A beam of 1 is greedy. A place with no output has log p = -inf.
    """
    (start, end), count = marks, len(limits)
    scores = cue.state.new_full((count, beam), -torch.inf)
    scores[:, 0] = 0
    states = cue.state[:, None].repeat(1, beam, 1)  # (B, beam, H)
    written = limits.new_full((count, beam, 1), start)
    every = torch.arange(count).to(limits)[:, None]
    choices = min(beam, quotas.shape[1])
    for step in range(int(limits.max()) + 1):
        is_open = (written[..., -1] != end) & scores.isfinite()
        if not is_open.any():
            break
        rows = is_open.nonzero()[:, 0]
        drive = decoder.drive(words(written[..., -1][is_open]), cue, rows)
        states[is_open] = latest = decoder.gru.step(drive, states[is_open])
        following = words.scorer()(decoder.output(latest)).log_softmax(dim=-1)  # (open, V)
        ending = following[:, end].clone()
        so_far = written[is_open]
        left = quotas[rows].scatter_add_(1, so_far, quotas.new_full(so_far.shape, -1))
        following.masked_fill_(left <= 0, -torch.inf)
        following[limits[rows] <= step] = -torch.inf
        following[:, end] = ending if step else -torch.inf
        # A finished output has one continuation: another end mark, at no cost.
        gains = scores.new_full((count, beam, choices), -torch.inf)
        gains[..., 0] = 0
        ids = written.new_full(gains.shape, end)
        gains[is_open], ids[is_open] = following.topk(choices)
        scores, best = (scores[..., None] + gains).flatten(1).topk(beam)
        parents, chosen = best // choices, ids.flatten(1).gather(1, best)
        states = states[every, parents]
        written = torch.cat([written[every, parents], chosen[..., None]], dim=-1)
    return written[..., 1:], scores
