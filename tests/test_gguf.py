"""Reading GGUF files. Running them is tested in engines/test_llama_cpp.py."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Quantisation
from numpy.testing import assert_allclose, assert_array_equal

import semtemp
from semtemp.backends import open_model
from semtemp.core.vocabulary import fingerprint
from tests.conftest import assert_refused
from tests.gguf_files import finish, write_gguf
from tests.tiny import save_tiny_model


@pytest.fixture(scope="module")
def original(tiny_folder):
    return open_model(tiny_folder, device="cpu")


@pytest.fixture(scope="module")
def tiny_gguf(original, tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "tiny.gguf", original)


def test_the_vocabulary_is_that_of_the_transformers_form(original, tiny_gguf):
    model = open_model(tiny_gguf)
    ours, theirs = model.tokenizer, original.tokenizer
    assert (ours.vocabulary, ours.vocabulary.texts) == (theirs.vocabulary, theirs.vocabulary.texts)
    assert (ours.missing, ours.control_tokens) == (theirs.missing, theirs.control_tokens)
    assert model.end_tokens == original.end_tokens


@pytest.mark.parametrize(
    ("kind", "error"), [("F32", 0), ("F16", 1e-3), ("BF16", 1e-2), ("Q8_0", 1e-2), ("Q4_0", 0.2)]
)
def test_quantised_layers(original, tmp_path, kind, error):
    model = open_model(write_gguf(tmp_path / "tiny.gguf", original, Quantisation[kind]))
    for layer in "output_embeddings", "input_embeddings":
        values = getattr(model, layer)()
        assert (values.dtype, values.flags.writeable) == (np.float32, True)
        assert_allclose(values, getattr(original, layer)(), atol=error)


def test_a_tied_model_has_no_output_layer(tmp_path, tiny_gguf):
    tied = open_model(save_tiny_model(tmp_path / "tied", tie_word_embeddings=True), device="cpu")
    model = open_model(write_gguf(tmp_path / "tied.gguf", tied))
    assert_array_equal(model.output_embeddings(), tied.output_embeddings())
    assert model.weights_digest() != open_model(tiny_gguf).weights_digest()


def test_the_output_layer_may_be_in_a_later_file(original, tmp_path):
    write_gguf(tmp_path / "tiny.gguf", original, split_max_tensors=12)
    first, second = sorted(tmp_path.iterdir())
    assert_array_equal(open_model(first).output_embeddings(), original.output_embeddings())
    with pytest.raises(ValueError, match="name the first file"):
        open_model(second)
    second.unlink()
    with pytest.raises(FileNotFoundError, match="00002-of-00002"):
        open_model(first).output_embeddings()


def test_a_sentencepiece_vocabulary(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "pieces.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "<0x0A>", "▁", "a", "▁day", "  ", "[PAD7]"])
    writer.add_token_types([2, 3, 6, 1, 1, 1, 4, 5])
    model = open_model(finish(writer, tmp_path / "pieces.gguf"))
    entries = ["<unk>", "<s>", "<0x0A>", "▁", "a", "▁day", "▁▁"]
    assert model.tokenizer.fingerprint == fingerprint({piece: token for token, piece in enumerate(entries)})
    assert model.tokenizer.vocabulary.texts == ("<unk>", "<s>", "\n", " ", "a", " day", "  ", None)
    assert model.tokenizer.control_tokens == {0, 1}
    with pytest.raises(ValueError, match=r"no token_embd\.weight"):
        model.output_embeddings()


@pytest.mark.parametrize("method", ["kmeans", "surface", "groups"])
def test_partition_build(cli, tiny, tiny_gguf, tmp_path, method):
    output, groups = tmp_path / "built.safetensors", tmp_path / "groups.toml"
    groups.write_text('vowels = ["a", "e"]')
    flags = ["--method", method, *(["--groups", groups] if method == "groups" else [])]
    assert cli("partition", "build", "--model", tiny_gguf, *flags, "--output", output).returncode == 0
    built = semtemp.Partition.load(output)
    assert built == tiny.partition(method, groups=groups if method == "groups" else None)
    assert tiny.generate("Hi", semtemp.Sampler(built, category_temperature=0.5), max_tokens=2).token_ids


def test_what_needs_the_model_to_run_says_so(cli, tiny_gguf, tmp_path):
    build = ["partition", "build", "--method", "learned", "--output", tmp_path / "built.safetensors"]
    for command in ["generate", "Hi"], build:
        assert_refused(cli(*command, "--model", tiny_gguf), "does not run a GGUF model", "kmeans")


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.9])
def test_a_file_that_is_cut_short(cli, tiny_gguf, tmp_path, share):
    whole = tiny_gguf.read_bytes()
    (tmp_path / "cut.gguf").write_bytes(whole[: int(share * len(whole))])
    assert_refused(cli("generate", "Hi", "--model", tmp_path / "cut.gguf"), "cut.gguf", "cut short")


def test_a_damaged_length(cli, tiny_gguf, tmp_path):
    data, key = bytearray(tiny_gguf.read_bytes()), b"tokenizer.ggml.token_type"
    data[data.index(key) + len(key) + 14] = 1  # a high byte of the length, which follows two types
    (tmp_path / "damaged.gguf").write_bytes(data)
    assert_refused(cli("generate", "Hi", "--model", tmp_path / "damaged.gguf"), "over 4,000,000 entries")


def test_a_missing_file(cli, tmp_path):
    assert_refused(cli("generate", "Hi", "--model", tmp_path / "none.gguf"), "none.gguf", "No such file")
