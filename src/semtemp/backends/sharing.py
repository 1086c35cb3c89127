"""Running a model once for all the rows of a batch that have the same tokens so far."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from semtemp.backends.protocol import LanguageModel

if TYPE_CHECKING:
    from torch import Tensor

Key = TypeVar("Key", bound=Hashable)


def sharing_prefixes(model: LanguageModel) -> LanguageModel:
    """The same model, for batches whose rows often agree, as similar samplers' do from one seed."""
    return cast(LanguageModel, _SharingModel(model))


class _SharingModel:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    def start(self, prompts: Sequence[Sequence[int]]) -> "_SharingDecoder":
        return _SharingDecoder(self._model, prompts)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


class _SharingDecoder:
    def __init__(self, model: LanguageModel, prompts: Sequence[Sequence[int]]) -> None:
        distinct, self._places = _numbered(map(tuple, prompts))  # each row's place in the inner batch
        self._inner = model.start(distinct)

    @property
    def logits(self) -> "Tensor":
        return self._inner.logits[self._places]

    def keep(self, rows: Sequence[int]) -> None:
        self._places = [self._places[row] for row in rows]

    def append(self, tokens: "Tensor") -> None:
        branches, self._places = _numbered(zip(self._places, tokens.tolist(), strict=True))
        parents, distinct = zip(*branches, strict=True)
        if parents != tuple(range(len(self._inner.logits))):  # keeping copies the model's cache
            self._inner.keep(list(parents))
        self._inner.append(tokens.new_tensor(distinct))


def _numbered(keys: Iterable[Key]) -> tuple[list[Key], list[int]]:
    """The distinct keys, and each key's place among them."""
    places: dict[Key, int] = {}
    found = [places.setdefault(key, len(places)) for key in keys]
    return list(places), found
