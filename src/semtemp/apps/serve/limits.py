"""What one request may ask for. docs/server.md states each of these."""

BODY_BYTES = 8 * 2**20
TOKENIZED_BYTES = 2**20  # the body of /tokenize, which the context length does not bound
FIELDS = 1_000
MESSAGES = 20_000
CHOICES = 128  # n, times the number of prompts
REPLY_TOKENS = 131_072
ALTERNATIVES = 20  # for each token, with logprobs
REQUEST_TOKENS = 2**22  # those of all its choices, with their alternatives
STOPS, BANS, PHRASE_LENGTH = 100, 2_000, 200
SCHEMA_LENGTH = 100_000  # as JSON
BODY_SECONDS = 60.0  # to send it
READER_SECONDS = 60.0  # to make room for more of a stream

DEFAULT_REPLY_TOKENS = 16_384
DEFAULT_QUEUE = 256
