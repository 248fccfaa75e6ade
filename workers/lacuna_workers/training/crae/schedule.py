"""The epochs of a recurrent autoencoder: how many, how fast, when to stop, and where to resume."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lacuna.models.artifact import Artifact
from lacuna_workers.training.crae.autoencoder import Targets, Trainer
from lacuna_workers.training.crae.corpus import Corpus
from lacuna_workers.training.monitor import Monitor

EPOCH_WORDS = 250_000  # a larger corpus is sampled afresh for each epoch, which bounds the work
MAX_JUDGED = 1000  # held-out texts scored after each epoch
PATIENCE = 3
CHECKPOINT = "crae"


def fit(
    trainer: Trainer,
    targets: Callable[[], Targets],
    epochs: int,
    monitor: Monitor,
    span: tuple[float, float],
    texts: NDArray[np.intp] | None = None,
) -> dict[str, float]:
    """Train until the held-out texts' loss stops falling, and leave the best weights in `trainer`.

    Args:
        targets: Called before each epoch. This is where U and V take their turn.
        span: The part of the whole job's progress that these epochs fill.
        texts: The items to learn from, if not all that are not held out.
    """
    corpus = trainer.corpus
    texts = corpus.training if texts is None else texts
    judged = np.flatnonzero(corpus.held_out)[:MAX_JUDGED]
    best = monitor.load(CHECKPOINT)
    if best is not None and best.manifest["corpus"] == corpus.digest:
        trainer.restore(best)
    else:
        best = _checkpoint(trainer, {"epochs": 0})
    for epoch in range(best.manifest["report"]["epochs"], epochs if len(texts) else 0):
        items = _sample(corpus, texts, np.random.default_rng([trainer.seed, epoch]))
        goal = targets()
        losses = trainer.epoch(items, goal, epoch, pace=(1 - epoch / epochs, 1 - (epoch + 1) / epochs))
        report = {"words": losses.words, "coupling": losses.coupling}
        if len(judged):
            held_out = trainer.losses(judged, goal)
            joint = (
                held_out.words * corpus.lengths[judged].mean() + trainer.config.coupling * held_out.coupling
            )
            report |= {"held_out_words": held_out.words, "held_out": float(joint)}
        monitor.report("text network", float(np.interp(epoch + 1, (0, epochs), span)), **report)
        if report.get("held_out", 0) <= best.manifest["report"].get("held_out", np.inf):
            best = _checkpoint(trainer, report | {"epochs": epoch + 1})
            if len(judged):  # a corpus too small to judge is also quicker to redo than to save
                monitor.save(CHECKPOINT, best)
        elif epoch + 1 - best.manifest["report"]["epochs"] >= PATIENCE:
            break
    if trainer.is_trained:
        trainer.restore(best)
    return dict(best.manifest["report"])


def _sample(corpus: Corpus, texts: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """An epoch's texts. Their lengths never vary, since torch keeps a kernel for each shape of batch."""
    items = rng.permutation(texts)
    by_length = items[np.argsort(corpus.lengths[items], kind="stable")]
    stride = max(1.0, corpus.lengths[items].sum() / EPOCH_WORDS)
    chosen: NDArray[np.intp] = by_length[(stride * np.arange(int(len(items) / stride))).astype(np.intp)]
    return chosen


def _checkpoint(trainer: Trainer, report: dict[str, float]) -> Artifact:
    weights = trainer.weights()
    weights.manifest |= {"corpus": trainer.corpus.digest, "report": report}
    return weights
