"""Reading users' text files, and writing files whole or not at all."""

import os
import random
import secrets
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from platformdirs import user_cache_path

StrPath = str | os.PathLike[str]

MAX_LINE_LENGTH = 10_000_000
MAX_TOML_LENGTH = 10_000_000
STANDARD_INPUT = "-"


def cache_folder() -> Path:
    return Path(os.environ.get("SEMTEMP_CACHE") or user_cache_path("semtemp"))


def read_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Stream a UTF-8 file's lines with their numbers, leaving out blank ones. "-" is standard input."""
    piped = str(path) == STANDARD_INPUT
    source = sys.stdin.fileno() if piped else path
    # Undecodable bytes become surrogates, so that the error can name their line.
    with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=not piped) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), start=1):
            line = line.removesuffix("\n")
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError(f"{path}, line {number}: over {MAX_LINE_LENGTH:,} characters; split it")
            if "\0" in line or not is_unicode(line):
                raise ValueError(f"{path}, line {number}: not UTF-8 text, or has a NUL; save it as UTF-8")
            if line.strip():
                yield number, line


def even_sample(texts: Iterable[str], most: int) -> list[str]:
    """At most `most` of a stream of any length, each as likely as another, shuffled but always alike."""
    rng, kept = random.Random(0), list[str]()
    for seen, text in enumerate(texts):
        if seen < most:
            kept.append(text)
        elif (slot := rng.randrange(seen + 1)) < most:
            kept[slot] = text
    rng.shuffle(kept)
    return kept


def read_toml(path: StrPath, example: str) -> dict[str, Any]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TOML_LENGTH + 1)
        if len(text) > MAX_TOML_LENGTH:
            raise ValueError(f"{path} is over {MAX_TOML_LENGTH:,} characters; shorten it")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}; write lines such as {example}") from None


def is_unicode(text: str) -> bool:
    """False for a string with lone surrogates, which no tokenizer takes."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Put `path` in an OSError: a full disk names no file, and a temporary file's name would mislead."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def check_writable(path: StrPath) -> None:
    """Refuse an output path before long work, not after it."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; name a file to write")
    with naming(path):
        tempfile.TemporaryFile(dir=target.parent).close()


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".semtemp-{secrets.token_hex(8)}.tmp")
    with naming(path):
        try:
            with temporary.open("xb") as file:
                if target.exists():
                    temporary.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
