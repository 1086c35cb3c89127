"""A text's words, with what tells English answers apart: names, numbers and negation."""

import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

_TOKEN = re.compile(
    r"(?P<number>(?:(?<![\w)])[-\u2212])?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|(?<![\w.])\.\d+)(?:[/:]\d+)?)"
    r"(?:st|nd|rd|th)?|(?:[A-Z]\.){2,}|[^\W\d_][^\W_]*(?:['\u2019][^\W_]+)*(?:\+\+|#)?"
)
_SENTENCE_END = re.compile(r"[.!?:][\"')*]*\s|\n")
_CLAUSE_END = re.compile(r"[,;(\u2014]|\s[-\u2013]\s")
_CLAUSE_START = re.compile(r"but|because|although|though|whereas|which|while|since")
_ABBREVIATION = re.compile(r"[A-Z]|Mrs?|Ms|Dr|St|Mt")
_NEGATION = re.compile(r"not|no|never|neither|nor|none|cannot|\w+n't")
_FILLER = re.compile(
    r"an?|the|this|that|these|those|it|its|i|me|my|we|our|you|your|he|him|his|she|her|they|them|their|there"
    r"|here|am|is|are|was|were|be|been|being|do|does|did|has|have|had|having|can|could|will|would|shall"
    r"|should|may|might|must|of|in|on|at|to|for|from|by|with|as|into|through|about|around|and|or|but|so|if"
    r"|than|then|because|although|though|however|while|since|what|which|who|whom|whose|when|where|why|how"
    r"|also|just|only|very|indeed|actually|really|certainly|definitely|probably|maybe|perhaps|typically"
    r"|usually|generally|approximately|exactly|currently|well|sure|yes|ok|okay|oh|ah|think|believe|guess"
    r"|answer|question|correct|called|known|named|located|situated|found|considered|let|sorry|according|unlike"
)
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_SMALL = {word: n for n, word in enumerate(f"{_UNITS} sixteen seventeen eighteen nineteen".split())}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80}
_SPELLED = _SMALL | _TENS | {"ninety": 90}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MEASURE = re.compile(
    r"[- ]?(?:(?:\u00b0 ?|degrees? )(?:(?P<celsius>c(?:elsius|entigrade)?)|(?P<fahrenheit>f(?:ahrenheit)?))"
    r"|(?P<kilometre>km|kilomet(?:er|re))|(?P<metre>m|met(?:er|re))|(?P<mile>mi|mile)|(?P<foot>ft|foot|feet)"
    r"|(?P<kilogram>kg|kilo|kilogram)|(?P<gram>g|gram)|(?P<pound>lb|pound)"
    r"|(?P<minute>min|minute)|(?P<hour>hr|hour)|(?P<day>day)|(?P<week>week)|(?P<month>month)|(?P<year>year))s?\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Word:
    form: str  # without case, accents and plural; a number is in digits
    # An "opener" starts a sentence, so its capital does not say whether it is a name.
    kind: Literal["name", "opener", "number", "plain", "filler", "negation"]
    start: int
    end: int
    clause: int

    @property
    def is_content(self) -> bool:
        return self.kind not in ("filler", "negation")


def normalise(text: str) -> str:
    """The text without case, spacing and the punctuation of sentences. Signs and decimal points stay."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"['\u2018\u2019]", "", text)
    return " ".join(re.sub(r"[.,:](?!\d)|[;!?\"\u201c\u201d\u3002*`]", " ", text).split()) or text.strip()


def words_of(text: str) -> list[Word]:
    words: list[Word] = []
    clause = 0
    for found in _TOKEN.finditer(text):
        written, before = found[0], text[words[-1].start : words[-1].end] if words else ""
        gap = text[words[-1].end : found.start()] if words else "\n"
        opens = bool(_SENTENCE_END.search(gap)) and not (gap == ". " and _ABBREVIATION.fullmatch(before))
        clause += bool(opens or _CLAUSE_END.search(gap) or _CLAUSE_START.fullmatch(written))
        plain = _without_accents(written.casefold()).replace("\u2019", "'").replace(".", "")
        stem = plain.partition("'")[0] if re.search(r"'(s|d|m|ll|re|ve)$", plain) else plain
        place = found.start(), found.end(), clause
        if found["number"]:
            words.append(Word(_digits(found["number"]), "number", *place))
        elif stem in _SPELLED or stem in _SCALES:
            words.append(Word(stem, "number", *place))
        elif _NEGATION.fullmatch(plain):
            words.append(Word("not", "negation", *place))
        elif written == "A" and not re.match(r" \S", text[found.end() : found.end() + 2]):  # as an option
            words.append(Word(stem, "name", *place))
        elif _FILLER.fullmatch(stem) and (opens or written[0].islower() or stem in ("i", "the")):
            words.append(Word(stem, "filler", *place))
        elif written[0].islower():
            words.append(Word(_singular(stem), "plain", *place))
        else:
            is_opener = opens and written[1:].islower()
            words.append(Word(_singular(stem), "opener" if is_opener else "name", *place))
    return _with_spelled_numbers(text, words)


def unit_at(text: str, position: int) -> str | None:
    """The common unit of measure that follows a number, in one spelling."""
    found = _MEASURE.match(text, position)
    return found and found.lastgroup


def _without_accents(text: str) -> str:
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


def _singular(word: str) -> str:
    return re.sub(r"(?<=\w\w[^su])s$", "", word)


def _digits(number: str) -> str:
    number = number.replace(",", "").replace("\u2212", "-")
    number = re.sub(r"^(-?)\.", r"\g<1>0.", number)
    return number.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", number) else number


def _with_spelled_numbers(text: str, words: list[Word]) -> list[Word]:
    """Make one word in digits of "two hundred and six", and of "1.5 million"."""
    merged: list[Word] = []
    last, parts = None, list[Decimal]()  # the number being read, and its terms
    for word in words:
        if word.kind != "number" or re.search("[/:]", word.form):
            merged.append(word)
            continue
        gap = text[last.end : word.start] if last else ""
        if word.form in _SCALES:
            scale, goes_on = _SCALES[word.form], gap in (" ", "-")
            parts = parts if goes_on else [Decimal(1)]
            parts = [
                *(p for p in parts if p > scale),
                scale * sum((p for p in parts if p <= scale), Decimal()),
            ]
        else:
            value = Decimal(_SPELLED.get(word.form, word.form))
            room = (
                100 if parts and parts[-1] >= 100 else 10 if parts and parts[-1] in range(20, 91, 10) else 0
            )
            joins = (" ", "-", " and ") if room == 100 else (" ", "-")
            goes_on = word.form in _SPELLED and gap in joins and 0 < value < room
            parts = [*parts, value] if goes_on else [value]
        start = last.start if last and goes_on else word.start
        while merged and merged[-1].start >= start:
            merged.pop()
        is_spelled = word.form in _SPELLED or word.form in _SCALES
        last = replace(word, form=_digits(f"{sum(parts):f}") if is_spelled else word.form, start=start)
        merged.append(last)
    return merged
