"""The chat templates that are built into llama.cpp. A file may hold only the name of one, as "mistral-v3"."""

import ctypes
from functools import cache

from jinja2 import TemplateError

from semtemp.backends.llamacpp.library import llama
from semtemp.core.prompts import Messages

ROLES = {"developer": "system"}  # some of them take a role that they don't know for the assistant


@cache
def names() -> frozenset[str]:
    listed = (ctypes.c_char_p * llama.llama_chat_builtin_templates(None, 0))()
    llama.llama_chat_builtin_templates(listed, len(listed))
    return frozenset(name.decode() for name in listed)


def render(name: str, messages: Messages, add_generation_prompt: bool) -> str:
    pairs = [(ROLES.get(one["role"], str(one["role"])).encode(), one["content"].encode()) for one in messages]
    if any(b"\0" in role + content for role, content in pairs):
        raise TemplateError(f"llama.cpp's {name} would end the text at its NUL character; remove that")
    chat = (llama.llama_chat_message * len(pairs))(*pairs)
    arguments = name.encode(), chat, len(chat), add_generation_prompt
    if (length := llama.llama_chat_apply_template(*arguments, None, 0)) < 0:
        raise TemplateError(f"llama.cpp cannot apply its {name}")
    text = ctypes.create_string_buffer(length)
    llama.llama_chat_apply_template(*arguments, text, length)
    return text.raw.decode(errors="replace")
