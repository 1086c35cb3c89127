import pytest

from semtemp.runs.prompts import read_prompts

MESSAGES = [{"role": "user", "content": "Hi"}]


def read(tmp_path, data, name="prompts.txt"):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [(prompt.content, prompt.fields) for prompt in read_prompts(tmp_path / name)]


@pytest.mark.parametrize("data", ["a\né b\n", "\ufeffa \r\né b\t", "\n \na\r\ré b\r\n\r\n"])
def test_text_as_people_save_it(tmp_path, data):
    assert read(tmp_path, data) == [("a", {}), ("é b", {})]


def test_text_keeps_indents_braces_and_unicode_separators(tmp_path):
    assert read(tmp_path, ' {name} said\n{"a\u2028b') == [(" {name} said", {}), ('{"a\u2028b', {})]


@pytest.mark.parametrize("name", ["prompts.JSONL", "prompts.txt"])
def test_json_lines(tmp_path, name):
    data = '\ufeff\r\n{ "Prompt": "a", "id": 7}\r\n{"messages": [{"role": "User", "content": "Hi"}]}'
    assert read(tmp_path, data, name) == [("a", {"id": 7}), (MESSAGES, {})]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"prompt": "a"', "not valid JSON"),
        (b"My prompts", "not valid JSON"),
        (b'["a"]', "one JSON object a line"),
        (b'{"question": "a"}', 'needs either "prompt" or "messages"'),
        (b'{"prompt": "a", "messages": []}', "needs either"),
        (b'{"prompt": 7}', "expected text"),
        (b'{"messages": [{"role": "user"}]}', "list of messages"),
        (b'{"prompt": "\\ud83d"}', "not valid Unicode"),
        (b'{"prompt": "caf\xe9"}', "not UTF-8"),
        ('{"prompt": "a"}'.encode("utf-16-le"), "not UTF-8"),
        (b'{"prompt": "a", "b": ' + b"[" * 150 + b"]" * 150 + b"}", "100 levels"),
        (b"[" * 100_000, "100 levels"),
        (b"a" * 10_000_001, "over 10,000,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_line_is_named(tmp_path, line, message):
    with pytest.raises(ValueError, match=f"line 3: .*{message}"):
        read(tmp_path, b'{"prompt": "fine"}\n\n' + line, "prompts.jsonl")


def test_a_table_or_a_json_array_is_not_taken_for_text(tmp_path):
    with pytest.raises(ValueError, match="is a table"):
        read(tmp_path, "prompt,id\na,1", "prompts.CSV")
    with pytest.raises(ValueError, match="one JSON object a line"):
        read(tmp_path, '[{"prompt": "a"}]')


def test_an_empty_file(tmp_path):
    with pytest.raises(ValueError, match="holds no prompts"):
        read(tmp_path, "\n\n")
