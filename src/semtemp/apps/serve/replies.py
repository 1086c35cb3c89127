"""Pieces as OpenAI's replies and chunks. A whole reply is laid out like a chunk that holds every piece."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from semtemp.apps.serve.orders import Order
from semtemp.apps.serve.pieces import Piece, Scored
from semtemp.backends.tokenizer import Tokenizer

Json = dict[str, Any]

REASONING_FIELDS = ("reasoning_content", "reasoning")  # llama-server's name and vLLM's; clients know either


class Reply:
    def __init__(self, order: Order, tokenizer: Tokenizer) -> None:
        self._order, self._tokenizer = order, tokenizer
        chat_kind = "chat.completion.chunk" if order.is_streamed else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if order.is_chat else 'cmpl'}-{secrets.token_hex(12)}",
            "object": chat_kind if order.is_chat else "text_completion",
            "created": int(time.time()),
            "model": order.model,
        }
        self._lengths: dict[int, int] = {}  # of each choice's text so far
        self._tokens = self._reasoning_tokens = 0

    def whole(self, pieces: Iterable[Piece]) -> Json:
        choices = [self._choice(own) for own in _by_choice(pieces)]
        return self._head | {"choices": choices, "usage": self._usage()}

    def chunks(self, pieces: Iterable[Piece], is_done: bool) -> Iterator[Json]:
        """A chunk has one token. As in OpenAI's streams, a chat's first and a choice's last have none.

        The `openai` client would count the logprobs of the first twice, and many read nothing of the last.
        """
        for piece in pieces:
            if self._order.is_chat and piece.choice not in self._lengths:
                yield self._bare(piece.choice, {"role": "assistant", "content": ""}, None)
            choice = self._choice([piece])
            reason, choice["finish_reason"] = choice["finish_reason"], None
            if choice.get("delta") or choice.get("text") or choice["logprobs"] or "token_ids" in choice:
                yield self._head | {"choices": [choice]}
            if reason:
                yield self._bare(piece.choice, {}, reason)
        if is_done and self._order.streams_usage:
            yield self._head | {"choices": [], "usage": self._usage()}

    def _bare(self, index: int, delta: Json, reason: str | None) -> Json:
        said = {"delta": delta} if self._order.is_chat else {"text": ""}
        return self._head | {"choices": [{"index": index, **said, "logprobs": None, "finish_reason": reason}]}

    def _choice(self, pieces: list[Piece]) -> Json:
        order, index = self._order, pieces[0].choice
        text, is_first = "".join(piece.text for piece in pieces), index not in self._lengths
        choice: Json = {"index": index}
        if order.is_chat:
            message = {} if order.is_streamed else {"role": "assistant", "content": ""}
            message |= {"content": text} if text else {}
            if order.shows_reasoning and (reasoning := "".join(piece.reasoning for piece in pieces)):
                message |= dict.fromkeys(REASONING_FIELDS, reasoning)
            choice["delta" if order.is_streamed else "message"] = message
        else:
            choice["text"] = text
        layout = self._chat_logprobs if order.is_chat else self._text_logprobs
        choice["logprobs"] = None if order.alternatives is None else layout(pieces)
        choice["finish_reason"] = pieces[-1].finish_reason
        if order.returns_token_ids:
            choice["token_ids"] = [piece.token for piece in pieces]
            if is_first:
                choice["prompt_token_ids"] = order.jobs[index].prompt_tokens
        self._lengths[index] = self._lengths.get(index, 0) + len(text)
        self._tokens += len(pieces)
        self._reasoning_tokens += pieces[-1].reasoning_tokens
        return choice

    def _usage(self) -> Json:
        """A prompt counts once, however many choices it has."""
        firsts = (job for job in self._order.jobs if job.request.sample_index == 0)
        read = sum(len(job.prompt_tokens or ()) for job in firsts)
        return {
            "prompt_tokens": read,
            "completion_tokens": self._tokens,
            "total_tokens": read + self._tokens,
            "completion_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
        }

    def _chat_logprobs(self, pieces: list[Piece]) -> Json:
        def entry(scored: Scored) -> Json:
            token, log_prob = scored
            spelling = list(self._tokenizer.token_bytes[token])
            return {"token": self._name(token), "logprob": log_prob, "bytes": spelling}

        return {
            "content": [
                entry(piece.scores[0]) | {"top_logprobs": list(map(entry, piece.scores[1:]))}
                for piece in pieces
            ]
        }

    def _text_logprobs(self, pieces: list[Piece]) -> Json:
        offsets, tops, offset = [], [], self._lengths.get(pieces[0].choice, 0)
        for piece in pieces:
            offsets.append(offset)
            offset += len(piece.text)
            tops.append({self._name(token): value for token, value in (*piece.scores[1:], piece.scores[0])})
        return {
            "tokens": [self._name(piece.token) for piece in pieces],
            "token_logprobs": [piece.scores[0][1] for piece in pieces],
            "top_logprobs": tops,
            "text_offset": offsets,
        }

    def _name(self, token: int) -> str:
        if self._order.names_tokens_by_id:
            return f"token_id:{token}"
        if spelling := self._tokenizer.token_bytes[token]:
            return spelling.decode(errors="backslashreplace")  # so parts of characters stay apart
        return self._tokenizer.decode([token], with_control_tokens=True)


def _by_choice(pieces: Iterable[Piece]) -> list[list[Piece]]:
    grouped: defaultdict[int, list[Piece]] = defaultdict(list)
    for piece in pieces:
        grouped[piece.choice].append(piece)
    return [grouped[choice] for choice in sorted(grouped)]
