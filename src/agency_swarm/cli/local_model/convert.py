"""Download a SmolLM2 model and write it as an 8-bit GGUF file for llama.cpp, without PyTorch."""

# These libraries are only partly typed.
# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false, reportUnusedImport=false

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy the bfloat16 type that the weights use)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

_Q8 = gguf.GGMLQuantizationType.Q8_0


def _read_json(repo: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(repo, name)).read_bytes())


def _describe_architecture(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _describe_tokenizer(writer: gguf.GGUFWriter, config: Any, tokenizer: Any) -> None:
    ids = tokenizer["model"]["vocab"]
    control = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [kinds.CONTROL if i in control else kinds.NORMAL for i in range(len(ids))]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer: gguf.GGUFWriter, config: Any, file: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    opened: Any = safe_open(file, "numpy")
    with opened as tensors:
        for name in tensors.keys():  # noqa: SIM118 (it is not iterable)
            weights = tensors.get_tensor(name).astype(np.float32)
            if count := heads.get(name.split(".")[-2]):
                # llama.cpp pairs neighbouring rows of a head, and Transformers its halves.
                halves = weights.reshape(count, 2, -1, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            target: Any = names.get_name(name, try_suffixes=(".weight",))
            if weights.ndim == 1:
                writer.add_tensor(target, weights)
            else:
                writer.add_tensor(target, gguf.quantize(weights, _Q8), raw_dtype=_Q8)


def convert(repo: str, output: Path) -> None:
    config = _read_json(repo, "config.json")
    draft = output.with_suffix(".part")
    writer = gguf.GGUFWriter(draft, "llama")
    writer.add_name(repo)
    _describe_architecture(writer, config)
    _describe_tokenizer(writer, config, _read_json(repo, "tokenizer.json"))
    _add_weights(writer, config, hf_hub_download(repo, "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(output)
