"""Text as word ids, in a training, a validation and a test part."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from semtemp._util.errors import check_integer
from semtemp._util.files import read_lines
from semtemp.article.recipes import DEFAULT_VOCABULARY_SIZE, MAX_VOCABULARY_SIZE
from semtemp.backends.lstm.folder import END_OF_LINE, UNKNOWN
from semtemp.backends.lstm.model import LstmModel

TREEBANK = "ptb"
MAX_FILE_BYTES = 200_000_000
HELD_OUT_SHARE = 0.05  # of a single text, for validation and again for testing
MIN_PART_WORDS = 2  # one to read and one to predict
PART_NAMES = {
    "train": {"train", "training"},
    "valid": {"valid", "validation", "val", "dev"},
    "test": {"test", "testing"},
}


@dataclass(frozen=True)
class Corpus:
    source: str  # what `read_corpus` takes to read it again
    words: Sequence[str]
    train: Tensor
    valid: Tensor
    test: Tensor

    def unknown_share(self, part: Tensor) -> float:
        return int((part == self.words.index(UNKNOWN)).sum()) / len(part)


def read_corpus(data: str, vocabulary: int | Sequence[str] = DEFAULT_VOCABULARY_SIZE) -> Corpus:
    """A folder of three files, one file to split, or "ptb". `vocabulary` is a size or a model's words."""
    if isinstance(vocabulary, int):
        check_integer("the vocabulary size", vocabulary, 3, MAX_VOCABULARY_SIZE)
    if data == TREEBANK:
        from semtemp.article.treebank import download

        path, source = download(), data
    else:
        path = Path(data).expanduser()
        source = str(path.absolute())
    files = _three_files(path) if path.is_dir() else [path]
    for file in files:
        if (size := file.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(f"{file} has {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}; shorten it")
    return corpus_of(source, [(line for _, line in read_lines(file)) for file in files], vocabulary)


def corpus_for(model: LstmModel, data: str | None) -> Corpus:
    """`data` in the model's words, or else the text that it was trained on."""
    if data is None:
        data = str(model.training.get("data"))
        if data != TREEBANK and not Path(data).exists():
            raise ValueError(f"{model.name} was trained on {data}, which is not there; give the text as DATA")
    return read_corpus(data, model.words)


def corpus_of(
    source: str, texts: Sequence[Iterable[str]], vocabulary: int | Sequence[str] = DEFAULT_VOCABULARY_SIZE
) -> Corpus:
    """From the lines of three texts, or of one whose last tenth is held out."""
    seen: dict[str, int] = {}  # ids in order of appearance, so that the text is read once and kept small
    parts = [_numbered(lines, seen) for lines in texts]
    if len(parts) == 1:
        length, held_out = len(parts[0]), int(len(parts[0]) * HELD_OUT_SHARE)
        parts = np.split(parts[0], [length - 2 * held_out, length - held_out])
    for name, part in zip(PART_NAMES, parts, strict=True):
        if len(part) < MIN_PART_WORDS:
            raise ValueError(f"{source} has too few words for its {name} part; give more text")
    if isinstance(vocabulary, int):
        counts = np.bincount(parts[0], minlength=len(seen)).tolist()
        vocabulary = _commonest(+Counter(dict(zip(seen, counts, strict=True))), vocabulary)
    ids = {word: token for token, word in enumerate(vocabulary)}
    renumbered = np.array([ids.get(word, ids[UNKNOWN]) for word in seen], np.int64)
    return Corpus(source, vocabulary, *(torch.from_numpy(renumbered[part]) for part in parts))


def _numbered(lines: Iterable[str], seen: dict[str, int]) -> np.ndarray:
    ids = array("i")
    for line in lines:
        words = unicodedata.normalize("NFC", line).split()  # an accent can be saved in two ways
        ids.extend(seen.setdefault(word, len(seen)) for word in [*words, END_OF_LINE])
    return np.asarray(ids)


def _commonest(counts: Counter[str], size: int) -> list[str]:
    """By falling count, then alphabetical. <unk> is counted with the words that it stands for."""

    def ranked(words: Iterable[str]) -> list[str]:
        return sorted(words, key=lambda word: (-counts[word], word))

    markers = [END_OF_LINE, UNKNOWN]
    ordinary, room = ranked(counts.keys() - markers), size - len(markers)
    counts[UNKNOWN] += sum(counts[word] for word in ordinary[room:])
    return ranked([*markers, *ordinary[:room]])


def _three_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
    chosen = []
    for part, names in PART_NAMES.items():
        found = [file for file in files if names.intersection(re.split(r"[\W_]+", file.name.lower()))]
        if len(found) != 1:
            have = ", ".join(file.name for file in found[:5]) or "none"
            raise ValueError(
                f"{folder} must hold one file with {part!r} in its name, such as {part}.txt, and has {have}; "
                "a single text file also does, and is split"
            )
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"{folder} has one file for two parts; name them train.txt, valid.txt and test.txt")
    return chosen
