"""A real llama.cpp server with SmolLM2-135M-Instruct. conda-forge's build has no converter, so here is one."""

import contextlib
import json
import subprocess
from pathlib import Path

import numpy as np
import requests
from filelock import FileLock

from tests.support.machine import free_port, program
from tests.support.waiting import wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = Path(__file__).parents[2] / ".tools"


@contextlib.contextmanager
def llama_server(api_key, context_tokens):
    """Yields its address."""
    port, binary = free_port(), program("llama-server", "llama.cpp", TOOLS / "llama/bin")
    options = {"model": _gguf(), "host": "127.0.0.1", "port": port, "ctx-size": context_tokens, "parallel": 1}
    options |= {"threads": 1, "temp": 0, "repeat-penalty": 1.1, "api-key": api_key}
    command = [binary, *(str(word) for name, value in options.items() for word in (f"--{name}", value))]

    def ready():
        assert server.poll() is None
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok

    with subprocess.Popen(command, stderr=subprocess.STDOUT) as server:
        try:
            wait_for(ready, "llama.cpp", 300)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _gguf():
    from huggingface_hub import snapshot_download

    target = TOOLS / "smollm2.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            _convert(
                Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])),
                draft := target.with_suffix(".new"),
            )
            draft.rename(target)
    return target


def _convert(source, target):
    import gguf
    from safetensors import deserialize

    config, tokenizer = (json.loads((source / f"{name}.json").read_bytes()) for name in ("config", "tokenizer"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    ids, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names, eight_bits = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]),
        gguf.GGMLQuantizationType.Q8_0,
    )
    for name, stored in deserialize((source / "model.safetensors").read_bytes()):
        # bfloat16 is the upper half of a float32.
        weights = (
            (np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(stored["shape"])
        )
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, and Transformers rows that are half a head apart.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 1:
            writer.add_tensor(names.get_name(name, [".weight"]), weights)
        else:
            writer.add_tensor(
                names.get_name(name, [".weight"]), gguf.quantize(weights, eight_bits), raw_dtype=eight_bits
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
