"""Where a JSON text that is still being written stands: in which field, and how far into its value."""

import json
from collections.abc import Container, Iterator

from semtemp.records.fields import field_name

QUOTE, BACKSLASH = b'"\\'


class Cursor:
    """It trusts the text to be valid. `value` is what there is of a string or another scalar, as written."""

    def __init__(self, fields: Container[str]) -> None:
        self._name_at = lambda keys: field_name(fields, keys)  # so a deep copy shares the fields
        self.value, self.in_string = bytearray(), False
        self._keys: list[str | None] = []  # for each open object its latest key, and None for each array
        self._wants_key = self._is_escaped = self._is_done = False

    @property
    def field(self) -> str | None:
        """The field whose value comes next or is under way."""
        return None if self._wants_key or self._is_done else self._name

    def read(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        """Each value that `data` finishes, with its field."""
        for byte in data:
            if self.in_string:
                if byte != QUOTE or self._is_escaped:
                    self.value.append(byte)
                    self._is_escaped = byte == BACKSLASH and not self._is_escaped
                elif self._wants_key:
                    self._keys[-1], self.in_string = json.loads(b'"%s"' % self.value), False
                    self.value.clear()
                else:
                    yield self._finish()
            elif byte in b",]}":
                if self.value:
                    yield self._finish()
                if byte != ord(","):
                    self._keys.pop()
                self._is_done = byte != ord(",")
                self._wants_key = not self._is_done and self._keys[-1] is not None
            elif byte in b"{[":
                self._wants_key = byte == ord("{")
                self._keys.append("" if self._wants_key else None)
            elif byte == ord(":"):
                self._wants_key = False
            elif byte == QUOTE:
                self.in_string = True
            elif byte != ord(" "):
                self.value.append(byte)

    @property
    def _name(self) -> str:
        return self._name_at(key for key in self._keys if key is not None)

    def _finish(self) -> tuple[str, bytes]:
        value, self.in_string, self._is_done = bytes(self.value), False, True
        self.value.clear()
        return self._name, value
