"""Makes the PyTorch module of each network. It takes the catalog's inputs, in their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from model_zoo import architectures
from model_zoo.catalog import NETWORKS


class _Transformer(nn.Module):
    """A model of the transformers package, with plain tensors for its inputs and outputs."""

    def __init__(self, model: nn.Module, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs
        model.config.use_cache = False

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(results[name] for name in self.outputs)


class _MeanPooled(_Transformer):
    """The mean of the states of a sentence's own tokens, scaled to length 1."""

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        tokens, mask = tensors
        states = self.model(input_ids=tokens, attention_mask=mask).last_hidden_state
        mask = mask.unsqueeze(-1).expand(states.size()).float()
        return (nn.functional.normalize((states * mask).sum(1) / mask.sum(1).clamp(min=1e-9)),)


class _WithPast(_Transformer):
    """One step of a decoder of one layer, which takes and gives its keys and values."""

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        tokens, keys, values = tensors
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        logits = self.model(input_ids=tokens, past_key_values=cache, use_cache=True).logits
        return logits, cache.layers[0].keys, cache.layers[0].values


def _main_output(head: str) -> list[str]:
    return ["last_hidden_state" if head == "AutoModel" else "logits"]


def pretrained(
    source: str,
    inputs: Sequence[str],
    head: str = "AutoModel",
    part: str = "",
    outputs: Sequence[str] = (),
    **options: Any,
) -> _Transformer:
    """A model on Hugging Face, or a part of one."""
    model = getattr(transformers, head).from_pretrained(source, **options)
    return _Transformer(model.get_submodule(part), inputs, outputs or _main_output(head))


def sentence_encoder(source: str, inputs: Sequence[str]) -> nn.Module:
    """A text encoder on Hugging Face, with the pooling of sentence-transformers."""
    return _MeanPooled(pretrained(source, inputs).model, inputs, ["sentence_embedding"])


def untrained(
    source: str, inputs: Sequence[str], head: str = "AutoModel", **options: Any
) -> _Transformer:
    """An architecture of the transformers package."""
    config = transformers.AutoConfig.for_model(source, **options)
    model = _randomized(getattr(transformers, head).from_config(config))
    return _Transformer(model, inputs, _main_output(head))


def with_past(source: str, inputs: Sequence[str], **options: Any) -> nn.Module:
    """The same, for one step of decoding."""
    model = untrained(source, inputs, **options).model
    return _WithPast(model, inputs, ["logits", "present_key", "present_value"])


def vision(source: str, _: Sequence[str]) -> nn.Module:
    """An architecture of torchvision."""
    return _calibrated(_randomized(torchvision.models.get_model(source)))


def timm_model(source: str, _: Sequence[str]) -> nn.Module:
    """An architecture of timm."""
    return _randomized(timm.create_model(source))


def timm_trained(source: str, _: Sequence[str]) -> nn.Module:
    """A model of timm, with its weights from Hugging Face."""
    model: nn.Module = timm.create_model(source, pretrained=True)
    return model


def own(source: str, _: Sequence[str]) -> nn.Module:
    """An architecture of `model_zoo.architectures`."""
    return _calibrated(_randomized(getattr(architectures, source)()))


@torch.no_grad()
def _randomized(model: nn.Module) -> nn.Module:
    """Weights with which every layer shows in the result.

    The usual ones have zero biases and tiny branches, which would hide mistakes.
    """
    for name, weights in model.named_parameters():
        if weights.squeeze().ndim > 1:
            weights.normal_(std=weights.squeeze()[0].numel() ** -0.5)
        elif "bias" in name:
            weights.uniform_(-0.3, 0.3)
        else:
            weights.uniform_(0.5, 1)
    return model


@torch.no_grad()
def _calibrated(model: nn.Module) -> nn.Module:
    """With the statistics of one batch in its batch norms, so that values stay near 1."""
    norms = [layer for layer in model.eval().modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    if norms:
        pictures = NETWORKS["resnet18"].sample(np.random.default_rng(0), batch=4)
        model(torch.from_numpy(pictures["pixel_values"]))
    return model
