"""The networks of the zoo: where each comes from, and what it takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

Arrays = dict[str, npt.NDArray[Any]]


class Input(NamedTuple):
    """An input's kind of content, and its shape, in which a name is an open axis."""

    kind: Literal["tokens", "mask", "segments", "picture", "noise"]
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Network:
    """A network that PyTorch can export.

    Attributes:
        loader: The function of `model_zoo.modules` that makes it.
        source: That function's argument: a name on Hugging Face, or that of an architecture.
        lengths: Two sets of values for the open axes. The export traces the first.
        options: The function's keywords.
    """

    loader: str
    source: str
    inputs: Mapping[str, Input]
    lengths: tuple[Mapping[str, int], Mapping[str, int]]
    options: Mapping[str, Any] = field(default_factory=dict)

    def sample(self, rng: np.random.Generator, **lengths: int) -> Arrays:
        """Random inputs. All but the first row of a mask end in padding."""
        known = {**self.lengths[0], **lengths}
        return {
            name: _sample(rng, kind, [known[n] if isinstance(n, str) else n for n in shape])
            for name, (kind, shape) in self.inputs.items()
        }


def _sample(rng: np.random.Generator, kind: str, shape: list[int]) -> npt.NDArray[Any]:
    if kind == "tokens":
        return rng.integers(1000, 2000, shape)
    if kind == "segments":
        return rng.integers(0, 2, shape)
    if kind == "mask":
        ends = [shape[1], *rng.integers(shape[1] // 2, shape[1], shape[0] - 1, endpoint=True)]
        return (np.arange(shape[1]) < np.array(ends)[:, None]).astype(np.int64)
    if kind == "noise":
        return rng.standard_normal(shape, np.float32)
    # Blotches of all sizes are more like a photograph than white noise is.
    rows, columns = np.ogrid[: shape[2], : shape[3]]
    blotches = (
        rng.standard_normal(shape, np.float32)[..., rows // size, columns // size]
        for size in (2, 8, 28, 56)
    )
    return np.ascontiguousarray(sum(blotches)) / np.float32(2)


_TOKENS = ("batch", "length")
_TEXT = {"input_ids": Input("tokens", _TOKENS), "attention_mask": Input("mask", _TOKENS)}
_PAIRS = {**_TEXT, "token_type_ids": Input("segments", _TOKENS)}
_SENTENCES = ({"batch": 2, "length": 12}, {"batch": 3, "length": 41})
_BATCHES = ({"batch": 2}, {"batch": 1})
_PICTURES = ({"batch": 2, "height": 128, "width": 160}, {"batch": 1, "height": 224, "width": 192})
_ANY_PICTURE = {"pixel_values": Input("picture", ("batch", 3, "height", "width"))}
_CLASSES = {"head": "AutoModelForImageClassification"}
_WORDS = {"head": "AutoModelForCausalLM"}
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def _square(size: int) -> dict[str, Input]:
    return {"pixel_values": Input("picture", ("batch", 3, size, size))}


def _text(source: str, inputs: Mapping[str, Input] = _TEXT, **options: Any) -> Network:
    return Network("pretrained", source, inputs, _SENTENCES, options)


def _cnn(source: str) -> Network:
    return Network("vision", source, _square(224), _BATCHES)


# At full size. Those of the loaders "vision", "timm_model" and "own" have random weights.
FULL_SIZE = {
    "minilm": _text(_MINILM, _PAIRS),
    "minilm-eager": _text(_MINILM, _PAIRS, attn_implementation="eager"),
    "minilm-pooled": Network("sentence_encoder", _MINILM, _TEXT, _SENTENCES),
    "distilbert": _text("distilbert/distilbert-base-uncased"),
    "bert-base": _text("google-bert/bert-base-uncased", _PAIRS),
    "t5-small-encoder": _text("google-t5/t5-small", part="encoder"),
    "distilgpt2": _text("distilbert/distilgpt2", **_WORDS),
    "vit-base": Network(
        "pretrained", "google/vit-base-patch16-224", _square(224), _BATCHES, _CLASSES
    ),
    "dinov2-small": Network("pretrained", "facebook/dinov2-small", _ANY_PICTURE, _PICTURES),
    "detr": Network(
        "pretrained",
        "facebook/detr-resnet-50",
        _ANY_PICTURE,
        _PICTURES,
        {"head": "AutoModelForObjectDetection", "outputs": ["logits", "pred_boxes"]},
    ),
    "whisper-tiny-encoder": Network(
        "pretrained",
        "openai/whisper-tiny",
        {"input_features": Input("noise", ("batch", 80, 3000))},
        _BATCHES,
        {"part": "encoder"},
    ),
    "wav2vec2": Network(
        "pretrained",
        "facebook/wav2vec2-base-960h",
        {"input_values": Input("noise", ("batch", "samples"))},
        ({"batch": 2, "samples": 8000}, {"batch": 1, "samples": 19001}),
        {"head": "AutoModelForCTC"},
    ),
    "convnext-tiny": Network("vision", "convnext_tiny", _ANY_PICTURE, _PICTURES),
    "unet": Network("own", "UNet", _ANY_PICTURE, _PICTURES),
    "yolo": Network("own", "Detector", _ANY_PICTURE, _PICTURES),
    "vit-small": Network("timm_model", "vit_small_patch16_224", _square(224), _BATCHES),
    "resnet18": _cnn("resnet18"),
    "resnet50": _cnn("resnet50"),
    "resnet18-trained": Network("timm_trained", "resnet18.a1_in1k", _square(224), _BATCHES),
    "resnet50-trained": Network("timm_trained", "resnet50.a1_in1k", _square(224), _BATCHES),
    "mobilenet-v2": _cnn("mobilenet_v2"),
    "mobilenet-v3-large": _cnn("mobilenet_v3_large"),
    "efficientnet-b0": _cnn("efficientnet_b0"),
    "densenet121": _cnn("densenet121"),
    "shufflenet-v2": _cnn("shufflenet_v2_x1_0"),
}

_SMALL = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
_SMALL_TEXT = {**_SMALL, "intermediate_size": 48, "vocab_size": 2000}
_SMALL_PICTURE = {**_SMALL, "intermediate_size": 48, "image_size": 32, "patch_size": 8}
_GROUPED = {**_WORDS, "num_key_value_heads": 2, "head_dim": 8}
_EAGER = {"attn_implementation": "eager"}
_TRANSLATION = {**_TEXT, "decoder_input_ids": Input("tokens", ("batch", "target"))}
_TRANSLATIONS = ({**_SENTENCES[0], "target": 5}, {**_SENTENCES[1], "target": 9})
_PAST = Input("noise", ("batch", 4, "past", 8))


def _tiny_text(source: str, **options: Any) -> Network:
    return Network("untrained", source, _TEXT, _SENTENCES, {**_SMALL_TEXT, **options})


def _tiny_picture(source: str, size: int, **options: Any) -> Network:
    return Network("untrained", source, _square(size), _BATCHES, options)


# Further architectures, each with two narrow layers of random weights.
TINY = {
    "tiny-roberta": _tiny_text("roberta"),
    "tiny-mpnet": _tiny_text("mpnet"),
    "tiny-albert": _tiny_text("albert", embedding_size=16),
    "tiny-deberta-v2": _tiny_text(
        "deberta-v2", relative_attention=True, position_buckets=16, pos_att_type=["p2c", "c2p"]
    ),
    "tiny-modernbert": _tiny_text("modernbert", local_attention=8, pad_token_id=0),
    "tiny-clip-text": _tiny_text("clip_text_model"),
    "tiny-llama": _tiny_text("llama", **_GROUPED),
    "tiny-llama-eager": _tiny_text("llama", **_GROUPED, **_EAGER),
    "tiny-qwen3": _tiny_text("qwen3", **_GROUPED),
    "tiny-gemma2": _tiny_text("gemma2", **_GROUPED, **_EAGER, sliding_window=8),
    "tiny-gpt-neox": _tiny_text("gpt_neox", **_WORDS),
    "tiny-gpt2-eager": _tiny_text("gpt2", **_WORDS, **_EAGER),
    "tiny-gpt2-past": Network(
        "with_past",
        "gpt2",
        {"input_ids": _TEXT["input_ids"], "past_key": _PAST, "past_value": _PAST},
        ({"batch": 2, "length": 3, "past": 7}, {"batch": 1, "length": 1, "past": 20}),
        {**_SMALL_TEXT, **_WORDS, "num_hidden_layers": 1},
    ),
    "tiny-bart": Network(
        "untrained",
        "bart",
        _TRANSLATION,
        _TRANSLATIONS,
        {**_SMALL_TEXT, "decoder_layers": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48},
    ),
    "tiny-t5": Network(
        "untrained",
        "t5",
        _TRANSLATION,
        _TRANSLATIONS,
        {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "feed_forward_proj": "gated-gelu"},
    ),
    "tiny-clip-vision": _tiny_picture("clip_vision_model", 32, **_SMALL_PICTURE),
    "tiny-beit": _tiny_picture("beit", 32, **_SMALL_PICTURE, use_relative_position_bias=True),
    "tiny-swin": _tiny_picture(
        "swin", 64, image_size=64, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4
    ),
    "tiny-mobilevit": _tiny_picture(
        "mobilevit", 64, hidden_sizes=[16, 24, 32], neck_hidden_sizes=[8, 8, 16, 16, 24, 24, 32]
    ),
    "tiny-segformer": Network(
        "untrained",
        "segformer",
        _ANY_PICTURE,
        _PICTURES,
        {
            "head": "AutoModelForSemanticSegmentation",
            "depths": [1, 1, 1, 1],
            "hidden_sizes": [8, 16, 20, 32],
            "decoder_hidden_size": 16,
        },
    ),
}

NETWORKS = {**FULL_SIZE, **TINY}

# Files on Hugging Face that others have exported, with an earlier Optimum.
PUBLISHED = {
    ("minilm", "xenova"): ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    ("minilm", "xenova-int8"): ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}
