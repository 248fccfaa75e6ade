"""Training the sequence network: one LSTM layer with a residual path and tied item vectors."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lacuna.models.arrays import Floats, Numbers, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.kinds import Kind
from lacuna.models.recommender.sequence import SequenceNetwork
from lacuna_workers.training.device import pick_device, to_device, to_host
from lacuna_workers.training.optimiser import AdamW
from lacuna_workers.training.recommender import holdout

MOST_ITEMS = 60_000  # the most frequent items have vectors; all others share row 0
PROPOSED = 2_500  # of those, the ones that every list scans for candidates
CHUNK, BATCH, NEGATIVES = 48, 2_048, 512  # in events, events and items
LEAST_STEPS = 200_000  # from one like to the next. From fewer, the network adds nothing to the tables
RICH = 150  # steps for each item, from which a larger network and more epochs pay
WIDTHS, EPOCHS = (64, 96), (4, 8)  # for a log that is not rich, and for one that is
MOST_STEPS, RATE = 7_500_000, 0.008
LATER_SHARE, LATER_RATE = 0.25, 0.004  # for a network that goes on from an earlier fit
DECAY, DROPOUT, MASKS = 0.05, 0.15, 8_192  # dropout's masks are drawn once, and each event takes one
NORMALISING = 0.03  # the weight on log²Z, which makes a logit a log-probability with no sum over all items
FIRST_LENGTH, STATE_GAIN = 0.7, 3


class Recurrence(nn.Module):
    """`SequenceNetwork`, for many sequences at once."""

    def __init__(self, start: SequenceNetwork) -> None:
        super().__init__()
        self.vectors, self.kinds, self.projection, self.residual = (
            nn.Parameter(torch.tensor(array))
            for array in (start.vectors[:, :-1], start.kinds, start.projection / STATE_GAIN, start.residual)
        )
        width = len(start.residual)
        self.bias, self.lstm = nn.Parameter(torch.tensor(start.vectors[:, -1])), nn.LSTM(width, width)
        weights = start.input_weights.T, start.state_weights.T, start.gate_bias / 2, start.gate_bias / 2
        self.lstm.load_state_dict(dict(zip(self.lstm.state_dict(), map(torch.tensor, weights), strict=True)))

    def forward(self, vectors: Tensor, kinds: Tensor, kept: Tensor) -> Tensor:
        """The query after each step (steps, batch, W), from the items' vectors and a dropout mask."""
        inputs = (
            nn.functional.layer_norm(
                vectors + nn.functional.embedding(kinds, self.kinds), self.residual.shape
            )
            * kept
        )
        queries: Tensor = self.lstm(inputs)[0] @ (STATE_GAIN * self.projection) + inputs * self.residual
        return queries

    def served(self, rows: Numbers, frequent: Numbers) -> SequenceNetwork:
        on_input, on_state, *biases = self.lstm.parameters()
        vectors, projection = torch.column_stack([self.vectors, self.bias]), STATE_GAIN * self.projection
        arrays = vectors, self.kinds, on_input.T, on_state.T, biases[0] + biases[1], projection, self.residual
        return SequenceNetwork(rows, frequent, *(to_host(array.contiguous()) for array in arrays))


def sampled_loss(own: Tensor, others: Tensor) -> Tensor:
    """Softmax cross-entropy, from the targets' logits (n,) and drawn items' (n, m) less their log-chances."""
    log_totals = torch.logaddexp(others.logsumexp(dim=1), own)
    return (log_totals - own + NORMALISING * log_totals.square()).mean()


def fit_sequence(log: EventLog, factors: Floats, seed: int, report: Callable[[float], None]) -> Artifact:
    """A version's part "sequence", begun from the first stage's factors. Empty for a small or undated log."""
    log, rng = holdout.latest_likes(log), np.random.default_rng(seed)
    if _steps(log) < LEAST_STEPS or not holdout.is_dated(log):
        return Artifact()
    counts, known, rows = _frequent(log, len(factors))
    width = WIDTHS[_is_rich(log, counts)]
    weighted = factors[known] * counts[1:, None] ** 0.25
    basis = np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1][:, :width]
    vectors = np.pad(
        FIRST_LENGTH * unit_rows(factors[known] @ basis), [(1, 0), (0, width + 1 - basis.shape[1])]
    )
    vectors += 0.01 * rng.standard_normal(vectors.shape, np.float32)
    vectors[:, -1] = np.log(counts / counts.sum())

    def drawn(*shape: int) -> Floats:
        return rng.uniform(-(width**-0.5), width**-0.5, shape).astype(np.float32)

    start = SequenceNetwork(
        rows,
        known[:PROPOSED],
        vectors,
        kinds=np.zeros((len(Kind), width), np.float32),
        input_weights=drawn(width, 4 * width),
        state_weights=drawn(width, 4 * width),
        gate_bias=drawn(4 * width),
        projection=STATE_GAIN * drawn(width, width),
        residual=np.full(width, 0.5, np.float32),
    )
    return _train(start, log, counts, 1, RATE, rng, report)


def continue_sequence(
    earlier: Artifact, numbers: Numbers, log: EventLog, seed: int, report: Callable[[float], None]
) -> Artifact:
    """Go on from an earlier fit, briefly. `numbers` holds each item's number in that fit, or -1."""
    log = holdout.latest_likes(log)
    if not earlier.arrays or not _steps(log):
        return Artifact()
    start, (counts, known, rows) = SequenceNetwork.of(earlier), _frequent(log, len(numbers))
    start = start._replace(
        rows=rows, frequent=known[:PROPOSED], vectors=start.vectors[np.append(0, start.rows[numbers[known]])]
    )
    return _train(start, log, counts, LATER_SHARE, LATER_RATE, np.random.default_rng(seed), report)


def _train(
    start: SequenceNetwork,
    log: EventLog,
    counts: Floats,
    share: float,
    rate: float,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Artifact:
    events = start.rows[log.items].astype(np.int64)
    network, chances = Recurrence(start).to(pick_device()), np.sqrt(counts, dtype=np.float64)
    chances /= chances.sum()
    limits, offsets = np.cumsum(chances)[:-1], network.bias.new_tensor(np.log(NEGATIVES * chances))
    optimiser = AdamW(network.parameters(), DECAY)
    masks = to_device((rng.random((MASKS, len(start.residual))) > DROPOUT) / np.float32(1 - DROPOUT))
    budget, done = share * min(EPOCHS[_is_rich(log, counts)] * _steps(log), MOST_STEPS), 0
    for positions, valid in _batches(holdout.bounds(holdout.shoppers(log)), rng):
        drawn = limits.searchsorted((np.arange(NEGATIVES) + rng.random()) / NEGATIVES)
        given = (
            np.append(events[positions], drawn),
            log.kinds[positions[:-1]].astype(np.int64),
            np.flatnonzero(valid),
            rng.integers(MASKS, size=valid.size),
        )
        numbers, kinds, scored, masked = map(to_device, given)
        vectors, negatives = network.vectors.index_select(0, numbers).split([positions.size, NEGATIVES])
        bias, batch = network.bias.index_select(0, numbers), positions.shape[1]
        inputs = vectors[:-batch].unflatten(0, (-1, batch))
        kept = masks.index_select(0, masked).view_as(inputs)
        queries = network(inputs, kinds, kept).flatten(0, 1).index_select(0, scored)
        own = (queries * vectors.index_select(0, scored + batch)).sum(dim=1) + bias[scored + batch]
        others = torch.addmm(bias[-NEGATIVES:] - offsets[numbers[-NEGATIVES:]], queries, negatives.T)
        sampled_loss(own, others).backward()
        progress, done = done / budget, done + len(scored)
        optimiser.step(rate * min(1, 0.05 + 30 * progress) * (1 - progress))
        report(progress)
        if done >= budget:
            break
    return Artifact(arrays=network.served(start.rows, start.frequent)._asdict())


def _batches(
    ends: NDArray[np.intp], rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    """Without end: positions (steps + 1, batch) of runs of like length, and which steps have a target."""
    lengths = np.diff(ends)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    while True:
        # Long histories are cut at other places in each epoch.
        places = np.arange(ends[-1]) - ends[owners]
        shifts = rng.integers(CHUNK, size=len(lengths)) * (lengths > CHUNK)
        starts = np.flatnonzero((places == 0) | ((places + shifts[owners]) % CHUNK == 0))
        steps = np.minimum(np.append(starts[1:], ends[-1]), ends[owners[starts] + 1] - 1) - starts
        order = np.argsort(steps + rng.random(len(steps)))[np.count_nonzero(steps == 0) :]
        batches = np.split(order, np.flatnonzero(np.diff(np.cumsum(steps[order]) // BATCH)) + 1)
        for batch in map(batches.__getitem__, rng.permutation(len(batches))):
            step = np.arange(steps[batch].max() + 1)[:, None]
            yield starts[batch] + np.minimum(step, steps[batch]), step[:-1] < steps[batch]


def _steps(log: EventLog) -> int:
    return int(np.count_nonzero(np.diff(holdout.shoppers(log)) == 0))


def _is_rich(log: EventLog, counts: Floats) -> bool:
    return _steps(log) >= RICH * len(counts)


def _frequent(log: EventLog, items: int) -> tuple[Floats, Numbers, Numbers]:
    """Each row's smoothed count of likes; the items of the rows after 0; and each item's row."""
    known = np.argsort(-np.bincount(log.items, minlength=items), kind="stable")[:MOST_ITEMS].astype(np.int32)
    rows = np.zeros(items + 1, np.int32)
    rows[known] = 1 + np.arange(len(known))
    return np.bincount(rows[log.items], minlength=len(known) + 1).astype(np.float32) + 0.5, known, rows
