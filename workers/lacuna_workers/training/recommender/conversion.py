"""A sentence-transformers model as one int8 ONNX graph, pooling and all. It needs the `encoders` extra."""

from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn

from lacuna.models.text.encoder import MAX_TOKENS, TOKENIZER


class _Pooled(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor) -> Tensor:
        """(1, 1, size): the text's embedding, as if it were the only token's state."""
        features = {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
        embedding: Tensor = self.model(features)["sentence_embedding"]
        return embedding[:, None]


def convert(name: str, folder: Path) -> tuple[Path, Path]:
    """Write the graph and the tokenizer into `folder`. No code from the model's repository is run."""
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": torch.float32})
    model.tokenizer.save_pretrained(folder)
    exact, graph = folder / "exact.onnx", folder / "int8.onnx"
    torch.onnx.export(
        _Pooled(model).eval(),
        (torch.tensor([model.tokenizer("a text of a few words")["input_ids"]]),),
        exact,
        input_names=["input_ids"],
        dynamic_shapes=({1: torch.export.Dim("tokens", max=MAX_TOKENS)},),
        verbose=False,
    )
    quantize_dynamic(exact, graph, per_channel=True, reduce_range=True)
    return graph, folder / TOKENIZER
