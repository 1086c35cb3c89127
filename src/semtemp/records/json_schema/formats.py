"""The formats of strings that are understood. Any other is an annotation."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """`pattern` matches only values of the format, though not all of them."""

    words: str
    pattern: str | None = None


# llguidance has a grammar for each of these.
BUILT_IN = {"date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"}

_HEX, _BYTE = "[0-9a-f]", "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4, _IPV6 = rf"(?:{_BYTE}\.){{3}}{_BYTE}", f"(?:{_HEX}{{1,4}}:){{7}}{_HEX}{{1,4}}"
_HOST = r"(?:[a-z0-9]+(?:-[a-z0-9]+)*\.)+[a-z]{2,}"
_EMAIL = rf"[A-Za-z0-9]+(?:[._+-][A-Za-z0-9]+)*@{_HOST}"
_IN_URL = "(?:[A-Za-z0-9._~:/?@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*"
_PATH = f"(?:[/?]{_IN_URL})?(?:#{_IN_URL})?"
_URL = f"[a-z]+://[A-Za-z0-9.-]+(?::[0-9]+)?{_PATH}"
_DATE = "[12][0-9]{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
_TIME = "(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_BASE64 = "(?:[{0}]{{4}})*(?:[{0}]{{2}}==|[{0}]{{3}}=)?"


def _uuid(version: str) -> Format:
    return Format("a UUID", f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-[89ab]{_HEX}{{3}}-{_HEX}{{12}}")


_FORMATS = {
    "date": Format("a date, as year-month-day", _DATE),
    "time": Format("a time of day, as hours:minutes:seconds", f"{_TIME}Z"),
    "date-time": Format("a date and time, in ISO form", f"{_DATE}T{_TIME}Z"),
    "date-time-local": Format("a date and time, in ISO form", f"{_DATE}T{_TIME}"),
    "duration": Format("a duration, in ISO form"),
    "email idn-email": Format("an e-mail address", _EMAIL),
    "name-email": Format(
        "a name, then an e-mail address in angle brackets", f"[A-Za-z][A-Za-z ]* <{_EMAIL}>"
    ),
    "hostname idn-hostname": Format("a host name", _HOST),
    "uri iri url": Format("a URL", _URL),
    "uri-reference iri-reference": Format("a URL or a path", f"{_URL}|[A-Za-z0-9._~-]*{_PATH}"),
    "json-pointer": Format("a JSON pointer", "(?:/[^/~]+)+"),
    "ipv4 ipvanyaddress": Format("an IP address", _IPV4),
    "ipv6": Format("an IPv6 address", _IPV6),
    "ipv4interface ipvanyinterface": Format("an IP address and prefix", f"{_IPV4}/(?:[12]?[0-9]|3[0-2])"),
    "ipv6interface": Format("an IPv6 address and prefix", f"{_IPV6}/(?:[1-9]?[0-9]|1[01][0-9]|12[0-8])"),
    "ipv4network ipvanynetwork": Format("an IP network", rf"(?:{_BYTE}\.){{2}}(?:0\.0/16|{_BYTE}\.0/24)"),
    "ipv6network": Format("an IPv6 network", f"(?:{_HEX}{{1,4}}:){{1,4}}:/64"),
    "uuid guid": _uuid("[1-8]"),
    **{f"uuid{version}": _uuid(version) for version in "1345678"},
    "base64 byte": Format("Base64 text", _BASE64.format("A-Za-z0-9+/")),
    "base64url": Format("Base64 text", "(?:[A-Za-z0-9_-]{4})+"),
    "decimal": Format("a decimal number, as text", r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?"),
    "fraction": Format("a fraction", "-?[0-9]+/[1-9][0-9]*"),
    "e164": Format("an international phone number", r"\+[1-9][0-9]{6,14}"),
    "path file-path directory-path": Format("a path"),
    "password": Format("a password"),
    "regex": Format("a regular expression"),
    "emoji": Format("emoji"),
}
FORMATS = {name: one for names, one in _FORMATS.items() for name in names.split()}


def _check(pattern: str) -> Callable[[str], bool]:
    return lambda text: bool(re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII))


_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
# Checks of the digits' layout alone.
WITHOUT_CALENDAR = {"date": _check(_DAY), "time": _check(_CLOCK), "date-time": _check(f"{_DAY}T{_CLOCK}")}
