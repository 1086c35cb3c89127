"""What clients send that was meant for other servers: OpenAI's, llama-server, vLLM, Ollama and the like."""

from collections.abc import Collection
from typing import Any

# Each of our fields, with the other names that it goes by.
ALIASES = {
    "max_tokens": ("max_completion_tokens", "n_predict", "num_predict", "max_new_tokens"),
    "stop": ("stopping_strings",),
    "seed": ("sampler_seed",),
    "ban": ("banned_strings",),
    "ignore_eos": ("ban_eos_token",),
    "add_special_tokens": ("add_bos_token",),
    "repetition_penalty": ("repeat_penalty", "rep_pen"),
    "repeat_last_n": ("rep_pen_range", "repetition_penalty_range"),
    "top_n_sigma": ("nsigma",),
    "chat_template_kwargs": ("template_options",),
}

# The values with which clients turn a sampler off.
OFF: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("top_k", "top_n_sigma"), (0, -1)),
    **dict.fromkeys(("top_p", "repetition_penalty"), (1,)),
    **dict.fromkeys(
        ("min_p", "frequency_penalty", "presence_penalty", "dry_multiplier", "xtc_probability"), (0,)
    ),
}
# Samplers, and the settings that mean nothing when those are off.
TUNED_BY = {
    ("repetition_penalty", "frequency_penalty", "presence_penalty"): ("repeat_last_n",),
    ("dry_multiplier",): ("dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"),
    ("xtc_probability",): ("xtc_threshold",),
}

# What this server cannot do, with the values that ask for nothing. For any other field those are `EMPTY`.
EMPTY: tuple[Any, ...] = (0, "", [], {})  # false equals 0
NEUTRAL: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("typical_p", "typical", "tfs", "tfs_z"), (1, 0)),
    **dict.fromkeys(("best_of", "num_beams", "length_penalty", "guidance_scale"), (1,)),
    **dict.fromkeys(("encoder_repetition_penalty", "rep_pen_slope", "min_keep"), (1, 0)),
    **dict.fromkeys(("do_sample", "skip_special_tokens"), (True,)),
    **dict.fromkeys(("tool_choice", "function_call"), ("none", "auto", "")),
    "adaptive_target": (-1, -0.01, 0),
    "modalities": (["text"], []),
    "verbosity": ("medium",),
    "reasoning_format": ("auto", "deepseek"),
}

WITHOUT_EFFECT = frozenset(
    [
        # They say who asks, or how a hosted service is to keep, route or bill the request.
        *("user", "metadata", "store", "service_tier", "safety_identifier", "request_id", "chat_id"),
        *("session_id", "api_type", "api_server", "priority"),
        # They bear on speed and memory, and not on the text.
        *("prompt_cache_key", "prompt_cache_retention", "cache_prompt", "cache_salt", "keep_alive"),
        *("id_slot", "num_ctx", "truncation_length", "prediction"),
        # They tune what is refused when it is turned on.
        *("parallel_tool_calls", "mirostat_tau", "mirostat_eta", "dynatemp_exponent", "smoothing_curve"),
        *("adaptive_decay", "spaces_between_special_tokens"),
    ]
)


def with_aliases(names: Collection[str]) -> frozenset[str]:
    """Those fields under all their names."""
    families = ({name, *others} for name, others in ALIASES.items())
    return frozenset(names).union(*(family for family in families if family.intersection(names)))
