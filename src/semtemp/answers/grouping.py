"""Partitioning texts by meaning."""

import json
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from semtemp._util.errors import SettingError
from semtemp.answers.candidates import check_text
from semtemp.answers.claims import claims_of
from semtemp.answers.judges import Judges
from semtemp.answers.linking import group_claims
from semtemp.answers.questions import analyse
from semtemp.answers.words import normalise
from semtemp.core.declaring import number, one_of, setting
from semtemp.core.partition import Partition
from semtemp.core.reasoning import split

Method: TypeAlias = Literal["answer", "text", "embedding", "entailment"]
Extract: TypeAlias = str | re.Pattern[str] | Callable[[str], object]

DEFAULT_METHOD: Method = "answer"
THRESHOLDS = {"embedding": 0.85, "entailment": 0.5}
MAX_CHARACTERS = 2000  # of a text that a model reads; about its 512 tokens
MAX_TEXTS = 100_000
MAX_DISTINCT = {"answer": 1000, "embedding": 5000, "entailment": 200}


def _pattern(name: str, value: Any) -> Any:
    try:
        if not callable(value):
            re.compile(value).search("")
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise SettingError(
            f"{name} must be a regular expression or a function, got {reprlib.repr(value)} ({error})"
        ) from None
    return value


@dataclass(frozen=True, kw_only=True)
class Grouping(Judges):
    """The keywords of `group`."""

    method: Method | None = setting(
        None,
        f"Group by answer, text, embedding or entailment. [default: {DEFAULT_METHOD}]",
        str,
        one_of(*get_args(Method)),
        metavar="NAME",
    )
    extract: Extract | None = setting(
        None, "Group by its last match, in place of a method.", str, _pattern, metavar="REGEX"
    )
    threshold: float | None = number(
        None, "The least cosine for embedding, or probability for entailment.", "X", 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.extract is not None and self.method is not None:
            raise SettingError(f"extract is a way to group of its own; drop it, or method {self.method!r}")
        if self.threshold is not None and self.method not in THRESHOLDS:
            raise SettingError(f"threshold is for the methods {' and '.join(THRESHOLDS)}; choose one")

    @property
    def name(self) -> str:
        return "extract" if self.extract is not None else self.method or DEFAULT_METHOD

    @property
    def limit(self) -> int:
        """The most distinct texts."""
        return MAX_DISTINCT.get(self.name, MAX_TEXTS)

    def is_too_long(self, text: str) -> bool:
        return self.name in MAX_DISTINCT and len(text.strip()) > MAX_CHARACTERS

    def as_json(self) -> dict[str, Any]:
        """What decides the groups."""
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default and f.name != "device")
        return {name: getattr(self, name) for name in changed} | {"method": self.name}

    def labels(self, texts: Sequence[str], question: str | None) -> list[int]:
        """0 for the largest group, and so on. Nothing here sees the order of the texts."""
        counts = Counter(texts)
        if len(counts) > self.limit:
            raise ValueError(
                f"the method {self.name!r} groups at most {self.limit:,} distinct texts, "
                f"got {len(counts):,}; give fewer, or group by text or with extract"
            )
        distinct = sorted(counts, key=lambda text: (-counts[text], len(text), text))
        keys = dict(zip(distinct, self._keys(distinct, counts, question), strict=True))
        sizes: Counter[Hashable] = Counter()
        for text, key in keys.items():
            sizes[key] += counts[text]
        ranks = {key: rank for rank, (key, _) in enumerate(sizes.most_common())}
        return [ranks[keys[text]] for text in texts]

    def _keys(self, texts: list[str], counts: Counter[str], question: str | None) -> Sequence[Hashable]:
        if self.extract is not None:
            return [_extracted(self.extract, text) for text in texts]
        if self.name == "text":
            return [normalise(text) for text in texts]
        # Texts that differ only in case and punctuation are read once, in their commonest form.
        shortened = [shorten(text) for text in texts]
        forms: dict[str, str] = {}
        standing = [forms.setdefault(normalise(text), text) for text in shortened]
        weights: Counter[str] = Counter()
        for text, form in zip(texts, standing, strict=True):
            weights[form] += counts[text]
        read = [form for form, _ in weights.most_common() if form]
        if len(read) > 1:
            labels = (
                self._by_answer(read, weights, question)
                if self.name == "answer"
                else self._by_leader(read, question)
            )
        else:
            labels = [0] * len(read)
        found = dict(zip(read, labels, strict=True))
        return [found.get(form) for form in standing]

    def _by_answer(self, texts: list[str], weights: Counter[str], prompt: str | None) -> list[int]:
        question = analyse(prompt)
        claims = claims_of(texts, question, self)
        support = Counter(
            claim for text, claim in zip(texts, claims, strict=True) for _ in range(weights[text])
        )
        distinct = [claim for claim, _ in support.most_common()]
        labels = dict(zip(distinct, group_claims(distinct, question.text, self), strict=True))
        return [labels[claim] for claim in claims]

    def _by_leader(self, texts: list[str], prompt: str | None) -> list[int]:
        """The commonest text takes those that are close to it; then the commonest of the rest, and so on."""
        threshold = THRESHOLDS[self.name] if self.threshold is None else self.threshold
        if self.name == "embedding":
            vectors = self.embed(texts)
        else:
            texts = [f"{analyse(prompt).text} {text}".strip() for text in texts]
        labels, free = np.zeros(len(texts), int), np.arange(len(texts))
        while free.size:
            leader, free = free[0], free[1:]
            if self.name == "embedding":
                close = vectors[free] @ vectors[leader] >= threshold
            else:
                close = self.entail([(texts[leader], texts[row]) for row in free])[:, 0] >= threshold
                close[close] = (
                    self.entail([(texts[row], texts[leader]) for row in free[close]])[:, 0] >= threshold
                )
            labels[[leader, *free[close]]], free = leader, free[~close]
        return [int(label) for label in labels]


def group(texts: Iterable[str], question: str | None = None, **grouping: Any) -> Partition:
    """Partition `texts` by meaning. Label 0 is the largest group, and their order changes nothing.

    Args:
        texts: the answers.
        question: what they answer. With it, side remarks are told from the answer much better.
        method: "answer" (the default) compares what each text answers; "text" the texts without case and
            punctuation; "embedding" their sentence embeddings; "entailment" whether each entails the other.
        extract: in place of a method, a regular expression, whose last match is compared (or its groups),
            or a function from a text to its answer. A text with no match, or None, joins only its copies.
        threshold: the least cosine for "embedding", or probability for "entailment".
        embedder, entailer, reader: other models, by hub name or folder.
        device: where the models run.
    """
    checked = Grouping(**grouping)
    listed = as_list(texts, "texts")
    for index, text in enumerate(listed):
        check_text(f"texts[{index}]", text)
    answers = [split(text)[1] for text in listed]
    return Partition(checked.labels(answers, check_question(question)), method=checked.name)


def check_question(question: str | None) -> str | None:
    return None if question is None else check_text("question", question)


def as_list(items: Iterable[Any], name: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping | Set) or not isinstance(items, Iterable):
        raise ValueError(f"{name} must be a list, got {reprlib.repr(items)}")
    if not 0 < len(listed := list(islice(items, MAX_TEXTS + 1))) <= MAX_TEXTS:
        raise ValueError(
            f"{name} must hold from 1 to {MAX_TEXTS:,} entries, got {'more' if listed else 'none'}"
        )
    return listed


def shorten(text: str) -> str:
    """An over-long text's start and end, where answers tend to stand."""
    text, half = unicodedata.normalize("NFC", text.strip()), MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:half]}\n{text[-half:]}"


def _extracted(extract: Extract, text: str) -> Hashable:
    if callable(extract):
        value = extract(text)
    else:
        matches = list(re.finditer(extract, text))
        parts = (matches[-1].groups() or [matches[-1][0]]) if matches else []
        value = tuple(normalise(part) for part in parts if part) or None
    if value is None:
        return "nothing", normalise(text)
    try:
        hash(value)
    except TypeError:  # such as a list or an object from JSON
        return "JSON", json.dumps(value, sort_keys=True, default=repr)
    return "value", value
