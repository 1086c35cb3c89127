"""A judge model's loss on samples. It reads their text, so its tokenizer may be another."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence

from semtemp._util.progress import progress
from semtemp.analysis.sweep.store import Store, key_of
from semtemp.backends.losses import continuation_losses
from semtemp.backends.protocol import LanguageModel
from semtemp.core.prompts import Prompt


def judge_samples(
    judge: LanguageModel,
    texts: Iterable[tuple[Prompt, Iterable[str]]],
    chat: bool,
    batch_size: int,
    store: Store,
    precision: str | None = None,
) -> dict[tuple[bytes, str], list[float]]:
    """The loss in nats of each of the judge's tokens, by the prompt's digest and the text."""
    identity = key_of(judge.weights_digest(), judge.tokenizer.fingerprint, chat, *filter(None, [precision]))
    keys: dict[bytes, dict[str, str]] = {}
    prompts: dict[bytes, Prompt] = {}
    for prompt, samples in texts:
        prompts[digest := prompt.digest] = prompt
        keys.setdefault(digest, {}).update({text: key_of(identity, digest.hex(), text) for text in samples})
    wanted = [key for by_text in keys.values() for key in by_text.values()]
    stored = store.get("losses", wanted)
    if len(stored) < len(wanted):
        with progress("Judging", len(wanted), len(stored)) as tracker:
            for digest, by_text in keys.items():
                # In sorted order, the texts of a batch have beginnings in common.
                missing = sorted(text for text, key in by_text.items() if key not in stored)
                for start in range(0, len(missing), batch_size):
                    batch = missing[start : start + batch_size]
                    losses = zip(batch, token_losses(judge, prompts[digest], batch, chat), strict=True)
                    found = {by_text[text]: json.dumps([round(x, 4) for x in loss]) for text, loss in losses}
                    store.put("losses", found)
                    stored |= found
                    tracker.advance(len(batch))
    return {
        (digest, text): json.loads(stored[key])
        for digest, by_text in keys.items()
        for text, key in by_text.items()
    }


def token_losses(judge: LanguageModel, prompt: Prompt, texts: Sequence[str], chat: bool) -> list[list[float]]:
    """The loss of each token of each text that follows `prompt`."""
    return continuation_losses(judge, *_tokens(judge, prompt, texts, chat))


def _tokens(
    judge: LanguageModel, prompt: Prompt, texts: Sequence[str], chat: bool
) -> tuple[list[int], list[list[int]]]:
    """A judge with a short context reads the end of the prompt, and the start of each text."""
    tokenizer = judge.tokenizer
    if chat and not tokenizer.has_chat_template:
        prompt, chat = Prompt("".join(f"{message['content']}\n\n" for message in prompt.messages)), False
    context = tokenizer.encode(prompt, chat)
    rows = list(_continuations(judge, "" if chat else prompt.text[-100:], texts))
    if (room := judge.context_length or math.inf) < len(context) + max(map(len, rows)):
        rows = [row[: int(room) // 2] for row in rows]
        context = context[max(map(len, rows)) - int(room) :]
    return context, rows


def _continuations(judge: LanguageModel, before: str, texts: Sequence[str]) -> Iterator[list[int]]:
    # A text that is read alone can gain a space in front, so it is read after the end of its prompt.
    def encode(text: str) -> list[int]:
        return list(judge.tokenizer.backend(text, add_special_tokens=False, verbose=False)["input_ids"])

    anchor = encode(before)
    for text in texts:
        joined = encode(before + text)
        yield joined[len(anchor) :] if joined[: len(anchor)] == anchor else encode(text)
