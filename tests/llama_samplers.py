"""llama.cpp's own sampler chain, run on rows of our choosing."""

import ctypes
import os

import gguf
import llama_cpp
import numpy as np

from semtemp.core.settings import WHOLE_HISTORY
from tests.gguf_files import finish, write_vocabulary

CANDIDATE = np.dtype([("id", np.intc), ("logit", np.single), ("p", np.single)])


def load_vocabulary(path, tokenizer, width):
    """llama.cpp's form of a transformers tokenizer, by way of a file without weights."""
    write_vocabulary(writer := gguf.GGUFWriter(path, "llama"), tokenizer, width)
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(os.fsencode(finish(writer, path)), options)
    return llama_cpp.llama_model_get_vocab(model)


class Chain:
    """In llama.cpp's default order, which is that of `truncate="before"`."""

    def __init__(self, settings, vocabulary, width, history, *, draws=False):
        def window(name):
            return len(history) if settings.effective(name) == WHOLE_HISTORY else settings.effective(name)

        breakers = [text.encode() for text in settings.effective("dry_sequence_breakers")]
        stages = [
            llama_cpp.llama_sampler_init_penalties(
                width,
                window("repeat_last_n"),
                settings.effective("repetition_penalty"),
                settings.frequency_penalty or 0,
                settings.presence_penalty or 0,
            ),
            llama_cpp.llama_sampler_init_dry(
                vocabulary,
                settings.dry_multiplier or 0,
                settings.effective("dry_base"),
                settings.effective("dry_allowed_length"),
                window("dry_penalty_last_n"),
                (ctypes.c_char_p * len(breakers))(*breakers),
                len(breakers),
            ),
            llama_cpp.llama_sampler_init_top_n_sigma(settings.top_n_sigma or 0),
            llama_cpp.llama_sampler_init_top_k(settings.top_k or 0),
            llama_cpp.llama_sampler_init_top_p(settings.top_p or 1, 1),
            llama_cpp.llama_sampler_init_min_p(settings.min_p or 0, 1),
            llama_cpp.llama_sampler_init_xtc(
                settings.xtc_probability or 0, settings.effective("xtc_threshold"), 1, 0
            ),
            llama_cpp.llama_sampler_init_temp(settings.temperature or 1),
            *([llama_cpp.llama_sampler_init_dist(0)] if draws else []),
        ]
        self._chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        for stage in stages:
            llama_cpp.llama_sampler_chain_add(self._chain, stage)
        for token in history:
            llama_cpp.llama_sampler_accept(self._chain, token)
        self._fresh, self._candidates = np.zeros(width, CANDIDATE), np.zeros(width, CANDIDATE)
        self._fresh["id"] = np.arange(width)

    def hold(self, row):
        self._fresh["logit"] = row

    def refill(self):
        """The chain sorts and cuts its candidates, so each run needs them anew."""
        ctypes.memmove(self._candidates.ctypes.data, self._fresh.ctypes.data, self._fresh.nbytes)
        data = self._candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        return llama_cpp.llama_token_data_array(data=data, size=len(self._fresh), selected=-1, sorted=False)

    def run(self):
        array = self.refill()
        llama_cpp.llama_sampler_apply(self._chain, ctypes.byref(array))
        return array

    def logits(self, row):
        """What the chain leaves of `row`, with -inf for the tokens that it drops."""
        self.hold(row)
        array = self.run()
        left = np.frombuffer(ctypes.string_at(array.data, array.size * CANDIDATE.itemsize), CANDIDATE)
        result = np.full(len(row), -np.inf)
        result[left["id"]] = left["logit"]
        return result
