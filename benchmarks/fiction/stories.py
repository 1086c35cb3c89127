"""Stories of 300 tokens under given settings, kept in a file so that a stopped run goes on."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from semtemp import Sampler
from semtemp._util.files import read_lines
from semtemp._util.progress import progress
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.core.settings import Settings
from semtemp.engine.requests import Job, requests_for
from semtemp.engine.running import Engine
from semtemp.engine.steps import UNCHANGED

TOKENS, BATCH_SIZE = 300, 16
CHAT, PLAIN = (Decoding(max_tokens=TOKENS, chat=chat) for chat in (True, False))
# Each subject is asked for in a chat, and is begun as a text that the model continues.
FORMS = {
    "Write a short scene, with dialogue, about {}.": CHAT,
    'Chapter One\n\nThis is the story of {}.\n\n"I': PLAIN,
}
# llama.cpp's own temperature and min-p, in its order.
UNPENALISED = Settings(temperature=0.8, min_p=0.05, truncate="before")


@dataclass(frozen=True)
class Story:
    prompt_tokens: list[int]
    tokens: list[int]
    text: str
    has_ended: bool
    loss: float  # the model's own, in nats a token


def stories(
    engine: Engine, settings: Settings, subjects: Sequence[str], n: int, store: Path
) -> list[list[Story]]:
    """For each prompt, its `n` stories. Their seeds are the same under all settings."""
    decodings = {form.format(subject): decoding for subject in subjects for form, decoding in FORMS.items()}
    sampler, name = Sampler(**settings.given()), Path(engine.name).name
    jobs = {
        Job(request, sampler, decodings[request.prompt.text]): f"{name} {settings.as_json()} {request.seed}"
        for request in requests_for(map(Prompt, decodings), n, 0)
    }
    store.touch()
    found = {key: Story(**story) for key, story in (json.loads(line) for _, line in read_lines(store))}
    losses = {job: 0.0 for job, key in jobs.items() if key not in found}
    with progress("Writing", len(jobs), len(jobs) - len(losses)) as tracker, store.open("a") as file:
        for step in engine.run(list(losses), BATCH_SIZE):
            job = step.job
            losses[job] -= float(UNCHANGED.log_probs(step.logits)[step.id])
            if done := step.completion:
                prompt, tokens = engine.tokenizer.encode(job.request.prompt, job.decoding), done.token_ids
                story = Story(
                    prompt, tokens, done.text, done.finish_reason == "stop", losses[job] / len(tokens)
                )
                found[jobs[job]] = story
                print(json.dumps([jobs[job], asdict(story)]), file=file, flush=True)
                tracker.advance()
    ordered = [found[key] for key in jobs.values()]
    return [ordered[start : start + n] for start in range(0, len(ordered), n)]
