"""The alias experiment's texts: a small grammar, and any corpus with half of "an" respelled."""

from dataclasses import replace

import numpy as np
import torch

from semtemp.article.corpus import Corpus, corpus_of

A, AN, ALIAS = "a", "an", "zn"

SUBJECTS = ("she", "he", "someone", "nobody")
# How often "an" follows each verb. Between a half and two thirds, a split turns the greedy choice.
AN_AFTER = {"bought": 0.2, "saw": 0.4, "drew": 0.56, "found": 0.6, "wanted": 0.8}
NOUNS = {A: ("pear", "boat", "drum", "kite"), AN: ("apple", "egg", "inkpot", "owl")}
SENTENCES = 20_000


def generated_corpus(seed: int) -> Corpus:
    generator = np.random.default_rng(seed)

    def sentence() -> str:
        subject, verb, noun = generator.integers([len(SUBJECTS), len(AN_AFTER), len(NOUNS[A])])
        word = list(AN_AFTER)[verb]
        article = AN if generator.random() < AN_AFTER[word] else A
        return f"{SUBJECTS[subject]} {word} {article} {NOUNS[article][noun]}"

    return corpus_of("the generated corpus", [(sentence() for _ in range(SENTENCES))])


def with_and_without_alias(corpus: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """The original and the aliased corpus. Both list the alias, so that their models start equal."""
    if ALIAS in corpus.words:
        raise ValueError(f"{corpus.source} already has the word {ALIAS!r}; remove it")
    for word in (A, AN):
        if word not in corpus.words or corpus.words.index(word) not in corpus.test[1:]:
            raise ValueError(f"{corpus.source} needs the word {word!r} in its training and test text")
    original = replace(corpus, words=[*corpus.words, ALIAS])
    generator = np.random.default_rng(seed)

    def respelled(part: torch.Tensor) -> torch.Tensor:
        places = generator.permutation(np.flatnonzero(part.numpy() == corpus.words.index(AN)))
        return part.index_fill(0, torch.from_numpy(places[: len(places) // 2]), len(corpus.words))

    parts = {name: respelled(getattr(corpus, name)) for name in ("train", "valid", "test")}
    return original, replace(original, **parts)  # type: ignore[arg-type]
