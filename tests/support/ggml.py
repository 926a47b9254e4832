"""Whisper's weights in whisper.cpp's format. conda-forge's build has no converter, so here is one."""

import json
import struct

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from safetensors.numpy import load_file

MAGIC = 0x67676D6C
SIZES = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)
# From Transformers' names, in this order.
NAMES = {
    "model.": "",
    "layers": "blocks",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def convert(source, target):
    config, ids = (json.loads((source / f"{name}.json").read_bytes()) for name in ("config", "vocab"))
    filters = FeatureExtractor(config["num_mel_bins"]).mel_filters
    with target.open("wb") as file:
        file.write(_integers(MAGIC, *(config[name] for name in SIZES), 1, *filters.shape) + filters.tobytes())
        file.write(_integers(len(ids)))
        byte_of = _bytes_by_character()
        for token in sorted(ids, key=ids.get):
            file.write(_integers(len(token)) + bytes(byte_of[character] for character in token))
        for name, weights in load_file(source / "model.safetensors").items():
            for old, new in NAMES.items():
                name = name.replace(old, new)
            halved = weights.ndim > 1 and "positional" not in name
            shape = (len(weights), 1) if "conv" in name and "bias" in name else weights.shape
            file.write(_integers(len(shape), len(name), halved, *reversed(shape)) + name.encode())
            file.write(weights.astype(np.float16 if halved else np.float32).tobytes())


def _integers(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _bytes_by_character():
    """A printable byte stands for itself in a token. The others take the characters from 256 on."""
    hidden = [*range(33), *range(127, 161), 173]
    return {chr(256 + hidden.index(byte) if byte in hidden else byte): byte for byte in range(256)}
