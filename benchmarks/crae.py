"""An epoch of the recurrent autoencoder on CiteULike's titles, against plain PyTorch.

    python -m benchmarks.crae DATA [--epochs N]

The baseline is the same network from the same start, on the same length buckets: `nn.LSTM` in float32,
a full softmax and the default AdamW. They take turns, and the same exact held-out loss judges all.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.datasets import citeulike
from lacuna.models.titles.config import NetworkConfig
from lacuna.models.titles.decoder import decoder_starts
from lacuna_workers.training.crae.autoencoder import LearningConfig, Targets, Trainer
from lacuna_workers.training.crae.corpus import Corpus
from lacuna_workers.training.crae.losses import word_loss
from lacuna_workers.training.optimiser import AdamW
from lacuna_workers.training.recommender.word_vectors import fit_word_vectors


class PlainTrainer(Trainer):
    def __init__(self, corpus: Corpus, network: NetworkConfig, config: LearningConfig, seed: int) -> None:
        super().__init__(corpus, network, config, seed)
        self.bf16 = False
        self.optimiser = AdamW(self.network.parameters(), config.weight_decay, fused=False)

    def word_loss(self, outputs: Tensor, words: Tensor, generator: torch.Generator) -> Tensor:
        return word_loss(outputs, words, self.network.embedding.weight, self.network.word_bias)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    catalogue = citeulike(args.data).catalogue
    titles, corpus = catalogue.titles, Corpus.of(catalogue, titles_only=True)
    network = NetworkConfig()
    vectors = fit_word_vectors(titles, network.state_size)
    topics = decoder_starts(vectors.embed(titles)[:, : network.code_size])
    targets = Targets(topics, topics)
    trainers = {
        "plain": PlainTrainer(corpus, network, LearningConfig(), seed=0),
        "lacuna": Trainer(corpus, network, LearningConfig(), seed=0),
        "float32": Trainer(corpus, network, LearningConfig(), seed=0),
    }
    trainers["float32"].bf16 = False  # as on a processor without bfloat16
    seconds: dict[str, list[float]] = {name: [] for name in trainers}
    for trainer in trainers.values():
        trainer.start_from(vectors)
    for epoch in range(args.epochs):
        pace = 1 - epoch / args.epochs, 1 - (epoch + 1) / args.epochs
        for name, trainer in trainers.items():
            start = time.perf_counter()
            trainer.epoch(corpus.training, targets, epoch, pace)
            seconds[name].append(time.perf_counter() - start)

    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, trainer in trainers.items():
        losses = trainer.losses(np.flatnonzero(corpus.held_out), targets)
        print(
            f"{name:8} {medians[name]:5.2f} s an epoch, {medians['plain'] / medians[name]:.1f}× as fast; "
            f"held-out losses: {losses.words:.3f} nats a word, coupling {losses.coupling:.3f}"
        )


if __name__ == "__main__":
    main()
