"""The article's samples, and its claim about them in figures."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.optimize import brentq  # type: ignore[import-untyped, unused-ignore]

from semtemp._util.arrays import Floats, to_numpy
from semtemp._util.intervals import resampled_means
from semtemp.article.corpus import Corpus
from semtemp.article.drawing import COOL, draw
from semtemp.article.measures import Row, entropy, estimate
from semtemp.backends.lstm.model import LstmModel
from semtemp.core.partition import Partition
from semtemp.engine.steps import Step
from semtemp.sampling.sampler import Sampler

PASSAGE_WORDS = 200
PASSAGES_PER_BLOCK = 10  # vocabulary size depends on a text's length, so it is counted in blocks of one size
MIN_PASSAGES = 2 * PASSAGES_PER_BLOCK
PILOT_PASSAGES = 30
MAX_CORRECTIONS = 3
ENTROPY_TOLERANCE = 0.04  # nats a word
PROMPT_WORDS = 40
SHOWN_WORDS = 60
TEMPERATURE_RANGE = (0.1, 1.2)

EXCHANGE = ("new", "york", "stock", "exchange")
_MARKET_LIST = """
    $ analysts bank banks billion bond bonds cents debt dividend earnings futures index investment investors
    loss market markets million price prices profit quarter rate rates revenue sales securities share shares
    stake stock stocks trading yield
"""
MARKET_WORDS = frozenset(_MARKET_LIST.split())


def check_test_text(corpus: Corpus) -> None:
    if len(corpus.test) < (needed := MIN_PASSAGES * PASSAGE_WORDS):
        raise ValueError(
            f"{corpus.source} has {len(corpus.test):,} words of test text; this needs {needed:,}"
        )


def compare(
    model: LstmModel, corpus: Corpus, partition: Partition, control: Partition, words: int, seed: int
) -> list[Row]:
    """A row of the kind "samples" for the test text and for each regime."""
    generator = np.random.default_rng(seed)
    count = -(-words // (PASSAGE_WORDS * PASSAGES_PER_BLOCK)) * PASSAGES_PER_BLOCK
    text = corpus.test.tolist()
    real = np.reshape(text[: len(text) // PASSAGE_WORDS * PASSAGE_WORDS], (-1, PASSAGE_WORDS))
    lines = [line.split()[-PROMPT_WORDS:] for line in model.tokenizer.decode(text).splitlines()]
    prompts = [" ".join(lines[at]) + "\n" for at in np.resize(generator.permutation(len(lines)), count)]

    def sampled(regime: str, sampler: Sampler) -> Row:
        passages, entropies = _sample(f"Sampling: {regime}", model, prompts, sampler, seed)
        row = _row(regime, model, passages) | estimate("entropy", resampled_means(entropies))
        shown = model.tokenizer.decode(passages[0][:SHOWN_WORDS])
        return row | {"settings": sampler.settings.as_json(), "sample": shown}

    def matched(regime: str, sampler_at: Callable[[float], Sampler]) -> Row:
        @cache
        def excess(temperature: float) -> float:
            title, pilot = f"Matching the entropy: {regime} at {temperature:.3f}", prompts[:PILOT_PASSAGES]
            entropies = _sample(title, model, pilot, sampler_at(temperature), seed + 1)[1]
            return float(entropies.mean() - semantic["entropy"])

        low, high = TEMPERATURE_RANGE
        if excess(low) * excess(high) >= 0:  # out of reach: the row's entropy will show by how much
            return sampled(regime, sampler_at(low if excess(low) > 0 else high))
        # The pilot's few passages come near, and the full samples then correct it.
        temperature, slope = brentq(excess, low, high, xtol=0.02), (excess(high) - excess(low)) / (high - low)
        for _ in range(MAX_CORRECTIONS + 1):
            row = sampled(regime, sampler_at(round(temperature, 3)))
            if abs(miss := row["entropy"] - semantic["entropy"]) < ENTROPY_TOLERANCE:
                break
            temperature = min(max(temperature - miss / slope, low), high)
        return row

    semantic = sampled("semantic", Sampler(partition, category_temperature=COOL, token_temperature=1))
    return [
        _row("corpus", model, generator.permutation(real)[:count].tolist()),
        sampled("model", Sampler(temperature=1)),
        sampled("temperature", Sampler(temperature=COOL)),
        semantic,
        matched("equal-entropy", lambda t: Sampler(temperature=t)),
        matched("random", lambda t: Sampler(control, category_temperature=t, token_temperature=1)),
        sampled("greedy", Sampler(temperature=0)),
        sampled("semantic-greedy", Sampler(partition, category_temperature=0, token_temperature=0)),
    ]


def _sample(
    title: str, model: LstmModel, prompts: Sequence[str], sampler: Sampler, seed: int
) -> tuple[list[list[int]], Floats]:
    """The passages, and for each the mean entropy of the distributions that it was drawn from."""
    entropies = np.zeros(len(prompts))

    def watch(step: Step) -> None:
        entropies[step.request.prompt_index] += entropy(to_numpy(sampler.log_probs(step.logits), np.float32))

    drawn = draw(title, model, prompts, sampler, seed=seed, max_tokens=PASSAGE_WORDS, watch=watch)
    return [completion.token_ids for completion in drawn], entropies / PASSAGE_WORDS


def _row(regime: str, model: LstmModel, passages: Sequence[Sequence[int]]) -> Row:
    texts = [[model.words[token] for token in passage] for passage in passages]
    row: Row = {"kind": "samples", "regime": regime, "words": len(texts) * PASSAGE_WORDS}
    measured = [rates(text) for text in texts]
    for name in measured[0]:
        row |= estimate(name, resampled_means([passage[name] for passage in measured]))
    starts = range(0, len(texts) - PASSAGES_PER_BLOCK + 1, PASSAGES_PER_BLOCK)
    sizes = [len(set().union(*texts[start : start + PASSAGES_PER_BLOCK])) for start in starts]
    return row | estimate("vocabulary", resampled_means(sizes))


def rates(words: Sequence[str]) -> dict[str, float]:
    """Counts for each 1,000 words, and the share of 4-grams that came earlier in the passage."""
    grams = [tuple(words[at : at + len(EXCHANGE)]) for at in range(len(words) - len(EXCHANGE) + 1)]
    exchange = grams.count(EXCHANGE)
    counts = {
        "market": sum(word in MARKET_WORDS for word in words) - exchange,  # but not the exchange's "stock"
        "company": words.count("company"),
        "exchange": exchange,
    }
    per_thousand = {name: 1000 * count / len(words) for name, count in counts.items()}
    return per_thousand | {"repetition": 1 - len(set(grams)) / len(grams)}
