"""GGUF files written from a transformers Llama model, with the names and layout that llama.cpp expects."""

import json
import sys

import gguf
from gguf import GGMLQuantizationType as Quantisation

from semtemp.backends import DEFAULT_MODEL, open_model


def write_vocabulary(writer, tokenizer, width):
    pieces = {token: piece for piece, token in tokenizer.get_vocab().items()}
    types = dict.fromkeys(pieces, gguf.TokenType.NORMAL)
    for token, added in tokenizer.added_tokens_decoder.items():
        types[token] = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([pieces.get(token, f"[PAD{token}]") for token in range(width)])
    writer.add_token_types([types.get(token, gguf.TokenType.UNUSED) for token in range(width)])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


def write_gguf(path, model, embeddings=Quantisation.F32, **writer_options):
    """`model` is a `TransformersModel`; its input and output layers are stored as `embeddings`."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama", **writer_options)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    write_vocabulary(writer, model.tokenizer.backend, config.vocab_size)
    for token in model.end_tokens - {model.tokenizer.backend.eos_token_id}:
        writer.add_eot_token_id(token)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.module.named_parameters():  # a tied output layer is left out
        weight = parameter.numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates each half of a head against the other, and llama.cpp rotates neighbours.
            halves = weight.reshape(-1, 2, config.head_dim // 2, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        kind = embeddings if len(weight) == config.vocab_size else Quantisation.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weight, kind), raw_dtype=kind)
    return finish(writer, path)


def finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


if __name__ == "__main__":
    write_gguf(sys.argv[1], open_model(DEFAULT_MODEL, device="cpu"))
