"""`python llama_model.py FILE` writes a small chat model in llama.cpp's format."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy the bfloat16 of the weights)
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = "config.json", "tokenizer*.json", "model.safetensors"


def describe(writer, config):
    for add, name in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[name])


def add_vocabulary(writer, folder):
    tokens, _, kinds = zip(*gguf.BpeVocab(folder).all_tokens(), strict=True)
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    special = {token["id"] for token in added if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if at in special else kind for at, kind in enumerate(kinds)]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weights in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows of a head, where the original pairs its halves.
            by_half = weights.reshape(-1, 2, half_head, weights.shape[1])
            weights = by_half.transpose(0, 2, 1, 3).reshape(weights.shape)
        kind = "float32" if weights.ndim == 1 else "float16"
        writer.add_tensor(names.get_name(name, [".weight"]), weights.astype(kind))


def main(target):
    folder = Path(snapshot_download(MODEL, allow_patterns=list(FILES)))
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    describe(writer, config)
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
