"""/tokenize and /detokenize, as vLLM has them."""

from dataclasses import replace
from typing import Any

from semtemp.apps.serve.errors import RequestError, blaming
from semtemp.apps.serve.fields import Fields
from semtemp.apps.serve.offer import Offer
from semtemp.apps.serve.prompts import chat_prompt, template_options, text_prompts, token_ids
from semtemp.backends.tokenizer import AS_IT_IS


def tokenize(offer: Offer, fields: Fields) -> dict[str, Any]:
    """The tokens that a completion would start from, even if they are more than the context holds."""
    tokenizer, style = offer.engine.tokenizer, offer.styles[offer.model_name(fields.take("model", str))]
    if fields.peek("messages") is not None:
        options = template_options(fields, tokenizer, style.decoding)
        formatting = replace(style.decoding, chat=True, template_options=options)
        _, tokens = chat_prompt(fields, tokenizer, formatting, None)
    elif not isinstance(text := fields.peek("prompt"), str):
        raise RequestError("give prompt, as text, or messages", param="prompt")
    else:
        is_framed = fields.peek("add_special_tokens") is not False
        [(_, tokens)] = text_prompts(fields, tokenizer, AS_IT_IS, None)
        tokens = tokens if text else tokenizer.tokenize(text, framed=is_framed)
    fields.refuse_the_rest()
    return {"count": len(tokens), "max_model_len": offer.context_length, "tokens": tokens}


def detokenize(offer: Offer, fields: Fields) -> dict[str, Any]:
    offer.model_name(fields.take("model", str))
    if (tokens := fields.take("tokens", list)) is None:
        raise RequestError("give tokens, a list of token ids", param="tokens")
    fields.refuse_the_rest()
    with blaming("tokens"):
        tokens = token_ids("tokens", tokens, tokenizer := offer.engine.tokenizer)
        return {"prompt": tokenizer.decode(tokens, with_control_tokens=True)}
