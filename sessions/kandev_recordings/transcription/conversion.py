"""A Transformers checkpoint of Whisper in CTranslate2's format. CTranslate2's own converter needs torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

WEIGHTS = ["model.safetensors", "model-*.safetensors"]
# Many fine-tunes leave tokenizer.json out. The size of their vocabulary says whose they kept.
TOKENIZERS = {51864: "openai/whisper-tiny.en", 51865: "openai/whisper-tiny", 51866: "openai/whisper-large-v3"}


def convert(source: Path, target: Path) -> None:
    weights = {name: array for one in WEIGHTS for file in source.glob(one) for name, array in load_file(file).items()}
    if not weights:
        raise FileNotFoundError("It has neither model.bin nor model.safetensors.")
    config: dict[str, Any] = {}
    for file in (source / "config.json", *source.glob("generation_config.json")):
        config |= json.loads(file.read_bytes())
    tokenizer = next(source.glob("tokenizer.json"), None) or Path(
        hf_hub_download(TOKENIZERS[config["vocab_size"]], "tokenizer.json")
    )
    spec = WhisperSpec(
        *(config[f"{side}_{size}"] for side in ("encoder", "decoder") for size in ("layers", "attention_heads"))
    )
    _copy_weights(spec, weights)
    _describe_tokens(spec, config, Tokenizer.from_file(str(tokenizer)).get_vocab())
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(tokenizer, target / "tokenizer.json")
    (target / "preprocessor_config.json").write_text(json.dumps({"feature_size": config["num_mel_bins"]}))


def _copy_weights(spec: WhisperSpec, weights: dict[str, Any]) -> None:
    def linear(layer: Any, *names: str) -> None:
        """Copy the named weights, fused into one layer. A key projection has no bias."""
        matrices = [weights[f"{name}.weight"] for name in names]
        biases = [weights.get(f"{n}.bias", np.zeros(len(m), m.dtype)) for n, m in zip(names, matrices, strict=True)]
        layer.weight, layer.bias = np.concatenate(matrices), np.concatenate(biases)

    def norm(layer: Any, name: str) -> None:
        layer.gamma, layer.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(layer: Any, name: str, *groups: list[str]) -> None:
        for fused, group in zip(layer.linear, groups, strict=True):
            linear(fused, *(f"{name}.{part}_proj" for part in group))
        norm(layer.layer_norm, f"{name}_layer_norm")

    for side, stack in (("model.encoder", spec.encoder), ("model.decoder", spec.decoder)):
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", ["q", "k", "v"], ["out"])
            if stack is spec.decoder:
                attention(layer.attention, f"{name}.encoder_attn", ["q"], ["k", "v"], ["out"])
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["model.decoder.embed_tokens.weight"]


def _describe_tokens(spec: WhisperSpec, config: dict[str, Any], ids: dict[str, int]) -> None:
    tokens = sorted(ids, key=ids.__getitem__)[: config["vocab_size"]]
    spec.register_vocabulary(tokens + [f"<|{n * 0.02:.2f}|>" for n in range(config["vocab_size"] - len(tokens))])
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens") or []
    spec.config.lang_ids = list(range(ids["<|startoftranscript|>"] + 1, ids["<|translate|>"]))
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    upper_half = [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]
    spec.config.alignment_heads = config.get("alignment_heads") or upper_half
