"""The tokens that are written for one that the model has drawn, with all that must follow them."""

import math
import zlib

import numpy as np

from semtemp._util.arrays import Floats
from semtemp.records.json_tokens import Mask
from semtemp.records.places import Places
from semtemp.records.retractions import share

# A list never ends early where the model gives that less than the first chance, and always from the second.
LIST_ENDS = 0.04, 0.7
COPIED_BYTES = 16  # that show a text to be a copy


def substituted(places: Places, token: int, told: Floats) -> list[int]:
    """Nothing, if the model is to choose again among the ways of ending the value."""
    cursor, data = places.cursor, places.tokens.token_bytes[token]
    if cursor.wants_value:
        return [token] if data == b" " else _opened(places, token)
    if cursor.in_string and not _closes(places, token):
        return _continued(places, token)
    if cursor.in_number and places.tokens.is_numeric[token] and places.matcher.accepts(data):
        return [token]
    return _closed(places, token, told)


def _opened(places: Places, token: int) -> list[int]:
    opening, own = places.tokens.spellings[places.tokens.opening[token]], places.tokens.token_bytes[token]
    if (own := own.lstrip(b" ")[:2]) in (b'["', b"[{", b"[[") and places.matcher.accepts(own):
        opening = own
    draft = places.draft()
    draft.write(opening)
    draft.fill()
    if not draft.cursor.in_number:  # the model may want more digits than there can be
        draft.go_on()
    return draft.tokens()


def _closes(places: Places, token: int) -> bool:
    tokens = places.tokens
    if places.cursor.is_escaped or not tokens.has_quote[token]:
        return False
    is_inner = tokens.opens_quotation[token] or (tokens.first[token] and places.is_quoting)
    return places.cursor.wants_key or not (
        is_inner and places.matcher.accepts(tokens.spellings[tokens.quoting[token]])
    )


def _continued(places: Places, token: int) -> list[int]:
    tokens, data = places.tokens, places.tokens.token_bytes[token]
    if places.cursor.is_escaped:
        return places.draft().tokens_for(data) if tokens.has_quote[token] else [token]
    if (written := tokens.spellings[tokens.quoting[token]]) != data:
        return places.matcher.tokenize(written)
    if places.in_text and (quoted := _with_dropped_quote(places, data)):
        return places.matcher.tokenize(quoted)
    return [token] if places.here.value.is_text else [token, *places.draft().tokens_for(data, len(data))]


def _with_dropped_quote(places: Places, data: bytes) -> bytes:
    """Where the model copies the prompt but leaves out a quotation mark, which it avoids in JSON."""
    before = bytes(places.cursor.value).replace(rb"\"", b'"')[-COPIED_BYTES:]
    if len(before) < COPIED_BYTES // 2 or before + data in places.context:
        return b""
    opening = [b' "' + data[1:]] if data.startswith(b" ") and len(data) > 1 else []
    for quoted in *opening, b'"' + data:
        if before + quoted in places.context and places.matcher.accepts(
            escaped := quoted.replace(b'"', rb"\"", 1)
        ):
            return escaped
    return b""


def _closed(places: Places, token: int, told: Floats) -> list[int]:
    tokens, cursor, place = places.tokens, places.cursor, places.here
    separators, last, alike = tokens.after_value, b"", tokens.after_value.any
    if cursor.in_string:
        separators, last = tokens.after_quote, tokens.spellings[tokens.closing[token]]
        alike = tokens.has_quote & (tokens.closing == tokens.closing[token])
    if cursor.wants_key:
        return places.draft().tokens_for(last)
    brackets, comma = separators.of(token)
    draft = places.draft()
    draft.write(last)
    draft.separate(brackets, comma)
    if brackets or comma or not (places.in_text and places.words_after(bytes(cursor.value) + last)):
        draft.go_on()  # otherwise the next draw tells whether the text goes on
    written = draft.tokens()
    if place.ends is not None or not cursor.depth:
        return written
    alike = alike & (tokens.first > 0)
    going_on = alike & separators.comma & (separators.brackets == brackets)
    ending = alike & ~going_on & (separators.brackets >= max(brackets, 1))
    is_overruled = draft.cursor.is_done and not draft.is_complete  # and what follows the bracket is open
    if not alike[token]:
        ends = alike  # later rules know only the usual ends for what they are
    elif comma and (
        is_overruled or (cursor.in_array(brackets) and _is_enough(places, told, going_on, ending))
    ):
        ends = ending
    else:
        return written
    place.ends = ends if (told[ends] > -math.inf).any() else None
    return written if place.ends is None else []


def _is_enough(places: Places, told: Floats, going_on: Mask, ending: Mask) -> bool:
    """Whether a list ends here, though the model went on.

    A low temperature never picks an end with less than even odds, so each list would be as long as it can be.
    The text so far stands in for a random number. Items that come from the prompt are left to the model.
    """
    if places.cursor.value and places.cursor.value.lower() in places.context.lower():
        return False
    chance, (low, high) = share(np.where(going_on | ending, told, -math.inf), ending), LIST_ENDS
    return bool(chance > low + (high - low) * zlib.crc32(places.text) / 2**32)
