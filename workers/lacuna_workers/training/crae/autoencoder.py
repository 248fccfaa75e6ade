"""Back-propagation for the recurrent autoencoder: the W⁺ step of section 3.5, shared by both presets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from lacuna.models.arrays import Floats, Numbers, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.text.word_vectors import WordVectors
from lacuna.models.text.words import WILDCARD, Lexicon
from lacuna.models.titles.config import NetworkConfig
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.training.crae.corpus import Corpus
from lacuna_workers.training.crae.losses import coupling_loss, sampled_word_loss, word_loss
from lacuna_workers.training.crae.network import Autoencoder, with_wildcards
from lacuna_workers.training.device import has_bf16, pick_device, to_host
from lacuna_workers.training.optimiser import AdamW

WORD_VECTOR_LENGTH = 2.0


class LearningConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    wildcard_rate: float = Field(0.4, ge=0, lt=1)
    coupling: NonNegativeFloat = 10
    """The weight of ½‖v − γ‖² beside the words' log-likelihood."""
    weight_decay: NonNegativeFloat = 0.05
    """λw, applied as in AdamW."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """On the decoder's outputs."""
    factor_share: float = Field(0.25, ge=0, lt=1)
    """The share of texts that are decoded from v, as those of untitled items will be."""
    factor_noise: NonNegativeFloat = 1
    """Noise on such a v, relative to its length: one made from feedback alone is vague."""
    learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt = 128
    samples: PositiveInt = 256
    """Words drawn to stand for those that a batch lacks."""


class Losses(NamedTuple):
    words: float  # nats per word
    coupling: float  # ½‖v − γ‖² per text


@dataclass(frozen=True)
class Targets:
    """What each item's text is trained against, as (items, K)."""

    gamma: Floats  # where γ is pulled
    starts: Floats  # v, on the scale of tanh θ


class Trainer:
    def __init__(
        self,
        corpus: Corpus,
        network: NetworkConfig,
        config: LearningConfig,
        seed: int,
        device: torch.device | None = None,
    ) -> None:
        self.corpus, self.config, self.seed = corpus, config, seed
        self.device = device or pick_device()
        self.is_trained = False
        self.bf16 = has_bf16(self.device)
        self.known_words = min(len(corpus.lexicon), network.max_words)
        self.network = Autoencoder(network, self.known_words, torch.Generator().manual_seed(seed))
        counts = (
            np.bincount(np.where(corpus.words < self.known_words, corpus.words, WILDCARD), minlength=2) + 1
        )
        self.network.word_bias.data[: len(counts)] = torch.from_numpy(np.log(counts / counts.mean()))
        self.network.to(self.device)

    @cached_property
    def optimiser(self) -> AdamW:
        """Made on first use, which imports torch's compiler: a retrain with no new title does without."""
        return AdamW(self.network.parameters(), self.config.weight_decay)

    def start_from(self, vectors: WordVectors) -> None:
        """Begin with words that share texts close together."""
        rows = self._rows_in(vectors.words)
        found = (
            unit_rows(vectors.vectors[rows[rows >= 0], : self.network.config.state_size]) * WORD_VECTOR_LENGTH
        )
        self.network.embedding.weight.data[self._tensor(rows >= 0)] = self._tensor(found)

    def weights(self) -> Artifact:
        """A copy of the network, with what is needed to read it."""
        arrays = {name: value.cpu().numpy().copy() for name, value in self.network.state_dict().items()}
        manifest = {"network": self.network.config.model_dump(mode="json")}
        return Artifact(manifest, arrays).nest("lexicon", self.corpus.lexicon.to_artifact())

    def restore(self, weights: Artifact) -> None:
        """Take over a network of the same shape. Its words may differ: those in common are kept."""
        rows = self._rows_in(Lexicon.from_artifact(weights.part("lexicon")).keys)
        shared = (rows >= 0) & (rows < len(weights.arrays["word_bias"]))
        for name, value in self.network.state_dict().items():
            if name in ("embedding.weight", "word_bias"):
                value[self._tensor(shared)] = self._tensor(weights.arrays[name][rows[shared]])
            else:
                value.copy_(self._tensor(weights.arrays[name]))
        self.is_trained = True

    def epoch(
        self, items: NDArray[np.intp], targets: Targets, number: int, pace: tuple[float, float]
    ) -> Losses:
        """One pass over `items`, while the learning rate moves between the two shares of it in `pace`."""
        rng = np.random.default_rng([self.seed, number])
        generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
        batches = list(self._batches(rng.permutation(items), self.config.batch_size))
        rates = self.config.learning_rate * np.linspace(*pace, len(batches), endpoint=False)
        totals = torch.zeros(2, device=self.device)
        for index, rate in zip(rng.permutation(len(batches)), rates, strict=True):
            batch, texts = batches[index]
            words, coupling = self._noisy_losses(batch, texts, targets, generator)
            ((words + self.config.coupling * coupling) / self.config.batch_size).backward()
            self.optimiser.step(float(rate))
            totals += torch.stack([words, coupling]).detach()
        self.is_trained = True
        return self._means(totals, items)

    @torch.no_grad()
    def losses(self, items: NDArray[np.intp], targets: Targets) -> Losses:
        """The exact losses, in float32 and with the same wildcards every time."""
        generator = torch.Generator().manual_seed(self.seed)
        totals = torch.zeros(2, device=self.device)
        for batch, words in self._batches(items, self.config.batch_size):
            outputs, gamma = self.network(with_wildcards(words, self.config.wildcard_rate, generator))
            totals[0] += word_loss(outputs.flatten(0, 1), words.flatten(), *self._output_layer())
            totals[1] += coupling_loss(gamma, self._tensor(targets.gamma[batch]))
        return self._means(totals, items)

    @torch.no_grad()
    def gamma(self, items: NDArray[np.intp] | None = None) -> Floats:
        """(items, K) from the clean texts; zeros where there is none. `items` must rise."""
        items = np.arange(len(self.corpus.lengths)) if items is None else items
        gamma = torch.zeros(len(items), self.network.config.code_size, device=self.device)
        for batch, words in self._batches(items[self.corpus.lengths[items] > 0], 512):
            with self._precision():
                gamma[self._tensor(items.searchsorted(batch))] = self.network.gamma(words)
        return to_host(gamma)

    def word_loss(self, outputs: Tensor, words: Tensor, generator: torch.Generator) -> Tensor:
        return sampled_word_loss(outputs, words, *self._output_layer(), self.config.samples, generator)

    def _noisy_losses(
        self, batch: NDArray[np.intp], words: Tensor, targets: Targets, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        config = self.config
        starts = torch.from_numpy(targets.starts[batch[: round(config.factor_share * len(batch))]])
        spread = config.factor_noise * starts.square().mean(dim=1, keepdim=True).sqrt()
        starts = (starts + spread * torch.randn(starts.shape, generator=generator)) / np.hypot(
            1, config.factor_noise
        )
        kept = torch.rand(len(batch), self.network.config.state_size, generator=generator) >= config.dropout
        with self._precision():
            noisy = with_wildcards(words, config.wildcard_rate, generator)
            outputs, gamma = self.network(noisy, starts.to(self.device))
            outputs = (outputs * (kept / (1 - config.dropout)).to(outputs)).flatten(0, 1)
            misses = self.word_loss(outputs, words.flatten(), generator)
        # A decoder that began at v would leak it into the pooled states.
        honest = slice(len(starts) if self.network.pool else 0, None)
        return misses, coupling_loss(gamma[honest], self._tensor(targets.gamma[batch[honest]]))

    def _batches(self, items: NDArray[np.intp], size: int) -> Iterator[tuple[NDArray[np.intp], Tensor]]:
        for batch, words in self.corpus.batches(items, size, self.known_words):
            yield batch, self._tensor(words)

    def _means(self, totals: Tensor, items: NDArray[np.intp]) -> Losses:
        words, coupling = totals.tolist()
        return Losses(words / max(int(self.corpus.lengths[items].sum()), 1), coupling / max(len(items), 1))

    def _output_layer(self) -> tuple[Tensor, Tensor]:
        return self.network.embedding.weight, self.network.word_bias

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def _rows_in(self, other: Vocabulary) -> Numbers:
        """Each of the network's words as a number in another vocabulary, or −1."""
        return other.numbers(islice(self.corpus.lexicon.keys, self.known_words))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array, device=self.device)
