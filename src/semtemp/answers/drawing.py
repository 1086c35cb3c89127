"""Drawing candidates from a local model, each with its probability under the model and under the sampler."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from semtemp._util.arrays import Array, Floats
from semtemp.answers.candidates import Candidate
from semtemp.backends.protocol import LanguageModel
from semtemp.backends.sharing import sharing_prefixes
from semtemp.engine.loop import Decoding, decode
from semtemp.engine.requests import Request, finished
from semtemp.sampling.sampler import Sampler


def draw(
    model: LanguageModel, requests: Iterable[Request], sampler: Sampler, decoding: Decoding
) -> Iterator[tuple[Request, Candidate]]:
    """Each request with its candidate, as soon as that has finished."""
    plain = Sampler()
    sums: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(2))  # by the request's id

    def score(rows: list[Request], logits: Array, tokens: Array) -> None:
        steps = [one.log_probs(logits).gather(1, tokens[:, None])[:, 0].tolist() for one in (plain, sampler)]
        for request, step in zip(rows, np.transpose(steps), strict=True):
            sums[id(request)] += step

    for completion in finished(decode(sharing_prefixes(model), requests, sampler, decoding, drawn=score)):
        log_prob, draw_log_prob = np.minimum(sums.pop(id(completion.request)), 0).tolist()
        cut_off, cost = completion.finish_reason == "length", len(completion.token_ids)
        yield completion.request, Candidate(completion.text, log_prob, draw_log_prob, cut_off, cost)
