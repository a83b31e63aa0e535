#!/usr/bin/env python3
"""Write a GPT-2, Llama or Qwen folder with a byte-level tokeniser as GGUF, through the `gguf` package."""

import argparse
import json
from importlib import import_module
from pathlib import Path
from typing import Any

gguf = import_module("gguf")

SPLITTERS = {"gpt2": "gpt-2", "llama": "smollm", "qwen2": "qwen2", "qwen3": "qwen2"}


def add_configuration(writer: Any, config: Any) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    head_size = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def add_tokenizer(writer: Any, folder: Path, config: Any) -> None:
    described = json.loads((folder / "tokenizer.json").read_text())
    added = {token["content"]: token["id"] for token in described["added_tokens"]}
    ids = described["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(SPLITTERS[config.model_type])
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in described["model"]["merges"]]
    )
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    if template := json.loads((folder / "tokenizer_config.json").read_text()).get("chat_template"):
        writer.add_chat_template(template)


def add_weights(writer: Any, model: Any, matrix_type: str) -> None:
    config = model.config
    architecture = next(each for each, name in gguf.MODEL_ARCH_NAMES.items() if name == config.model_type)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if ".c_" in name:  # GPT-2 keeps its matrices transposed
            values = values.T
        if config.model_type == "llama" and (
            ".q_proj" in name or ".k_proj" in name
        ):  # GGUF's rotary pairs are adjacent
            values = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType[matrix_type if values.ndim == 2 and ".wpe." not in name else "F32"]
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(renamed, gguf.quantize(values.copy(), kind), raw_dtype=kind)


def convert(folder: Path, path: Path, matrix_type: str = "F16") -> None:
    model = import_module("transformers").AutoModelForCausalLM.from_pretrained(folder)
    writer = gguf.GGUFWriter(path, model.config.model_type)
    add_configuration(writer, model.config)
    if (folder / "tokenizer.json").exists():
        add_tokenizer(writer, folder, model.config)
    add_weights(writer, model, matrix_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def download(name: str) -> Path:
    """The folder of a model on the hub."""
    fetch = import_module("huggingface_hub").hf_hub_download
    files = [
        fetch(name, file) for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    ]
    return Path(files[0]).parent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the hub")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    convert(Path(options.model) if Path(options.model).is_dir() else download(options.model), options.output)
