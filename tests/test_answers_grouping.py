"""Grouping answers by meaning, with the real default models."""

import json
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semtemp.answers import encoders
from semtemp.answers.embeddings import DEFAULT_EMBEDDER, embed
from semtemp.answers.questions import analyse
from semtemp.answers.words import words_of
from semtemp.sentences import choose, group

PERU = "What is the capital of Peru?"
DECLINES = [
    "I don't know.",
    "No idea.",
    "Sorry, I\u2019m not sure.",
    "Beats me!",
    "As an AI made by Acme, I don't have access to that information.",
    "I really have forgotten, sorry.",
]
# Each needs its groups with the question and without.
EITHER_WAY = {
    PERU: [
        [
            "Lima.",
            "The capital is Lima, on the coast",
            "Lima is the capital of Peru.",
            "I'm not sure, but I think it's Lima.",
        ],
        ["The capital is Cusco, on the coast", "Cusco is the capital of Peru.", "Cusco"],
        ["The capital of Peru is not Lima.", "Lima is not the capital of Peru."],
        DECLINES,
    ],
    "How many legs does a spider have?": [
        ["8", "Eight.", "A spider has eight legs.", "Spiders have 8 legs, and two palps."],
        ["A spider has six legs.", "6"],
        ["A spider does not have eight legs."],
    ],
    "Who wrote Jane Eyre?": [
        ["Charlotte Brontë wrote it.", "It was written by Charlotte Bronte in 1847."],
        ["Emily Brontë wrote it."],
        ["Jane Austen wrote it.", "Austen"],
    ],
    "Which state is it?": [["West Virginia."], ["Virginia."], ["South Carolina"], ["North Carolina"]],
    "What is 6 * 7?": [["42", "6 * 7 = 42", "The answer is 42.", "forty-two", "It's 42.0"], ["-42"], ["4.2"]],
    "Describe the meeting.": [
        ["Alice met Bob on Monday.", "On Monday, Alice met Bob."],
        ["Alice met Carol on Monday."],
        ["Alice did not meet Bob on Monday."],
    ],
    "Describe the weather.": [
        ["It is raining heavily.", "Heavy rain is falling."],
        ["It is snowing heavily."],
    ],
    "秘鲁的首都是哪里": [["利马。", "利马"], ["库斯科。"]],
}
WITH_THE_QUESTION = {
    "Is Sydney the capital of Australia?": [
        ["Yes.", "Sydney is the capital of Australia."],
        ["No, it isn't.", "The capital of Australia is Canberra."],
    ],
    "Do cows eat meat?": [
        ["Cows do not usually eat meat, though a hungry cow eats meat now and then.", "No."],
        ["Yes, they do."],
        ["To find out if cows eat meat, we look at what cows eat."],
    ],
    "At what temperature does milk boil?": [
        ["It boils at 100°C.", "At about 100 degrees Celsius, I think."],
        ["It boils at 100°F."],
        ["It boils at 100 to 120°C."],
    ],
    "How many pens are in 3 packs of 4?": [["There are 3 * 4 = 12 pens in 3 packs.", "12"], ["3"]],
    "When did it open?": [["On May 5, 1950.", "It opened on 5 May 1950."], ["June 5, 1950"], ["In 1950."]],
    "Which country won?": [["The United States.", "The USA won."], ["Austria"], ["Australia"]],
    "Who wrote Dracula? Be brief.": [
        [
            "Bram Stoker, a friend of Oscar Wilde, wrote it.",
            "Long after Mary Shelley, Bram Stoker wrote Dracula.",
        ],
        ["Mary Shelley wrote it in 1897."],
    ],
    "Which is larger, Mars or Venus?": [
        ["Venus.", "Venus is larger than Mars."],
        ["Mars is larger than Venus."],
    ],
    "Which is a fish?\nA) shark\nB) whale": [["A", "A) shark", "The answer is A."], ["B) whale", "B"]],
}


def groups(texts, question=None, **grouping):
    partition = group(texts, question, **grouping)
    return {frozenset(texts[at] for at in partition.members(label)) for label in partition.categories}


@pytest.mark.parametrize(
    ("question", "expected"),
    [*EITHER_WAY.items(), *((None, some) for some in EITHER_WAY.values()), *WITH_THE_QUESTION.items()],
)
def test_the_default_method(question, expected):
    assert groups([text for some in expected for text in some], question) == set(map(frozenset, expected))


@pytest.mark.parametrize("method", ["answer", "text", "embedding", "entailment"])
def test_order_changes_no_label(method):
    texts = [
        "Brontë",
        "Emily Brontë",
        "Charlotte Brontë",
        "It is by Emily Brontë.",
        "brontë!",
        "Austen",
        "Austen",
    ]
    found = []
    for seed in range(3):
        random.Random(seed).shuffle(texts)
        found.append(dict(zip(texts, group(texts, "Who wrote it?", method=method).labels, strict=True)))
    assert found[0] == found[1] == found[2]
    assert len(set(found[0].values())) > 1


def test_duplicates_are_read_once_and_together(monkeypatch):
    calls, real = [], encoders.read
    monkeypatch.setattr(encoders, "read", lambda *arguments: calls.append(arguments[1]) or real(*arguments))
    texts = [
        "Lima is the capital, unlike Cusco.",
        "It is Lima, far from Quito.",
        "It is Lima, far from Quito",
    ]
    assert set(group(texts * 50, PERU).labels) == {0}
    assert [len(call) for call in calls] == [2]


def test_text_keeps_signs_and_decimal_points():
    texts = ["Lima.", " LIMA ", "**Lima**!", "1.5", "15", "-15", ".5", "5", "?", "!"]
    assert groups(texts, method="text") == {frozenset(texts[:3]), *(frozenset([text]) for text in texts[3:])}


def test_extract():
    texts = ["2 + 2 = 4", "It is 4.", "4 or rather 5", "none", "nothing"]
    assert group(texts, extract=r"\d+").labels.tolist()[:2] == [0, 0]
    assert len(groups(texts, extract=r"\d+")) == 4
    assert (
        len(groups(["Answer: b, I think", "answer: (B)", "Answer: C"], extract=r"(?i)answer: \(?(\w)")) == 2
    )
    objects = ['{"a": {"x": 1, "y": 2}, "b": 1}', '{"b": 2, "a": {"y": 2, "x": 1}}', '{"a": 0}', '{"a": 0 }']
    assert groups(objects, extract=lambda text: json.loads(text)["a"]) == {
        frozenset(objects[:2]),
        frozenset(objects[2:]),
    }


def test_embeddings_and_entailment_follow_their_thresholds():
    texts = [
        "A man is playing a guitar.",
        "A man plays the guitar.",
        "A man is playing music.",
        "Taxes rose.",
    ]
    for method in "embedding", "entailment":
        assert groups(texts, method=method) == {
            frozenset(texts[:2]),
            frozenset(texts[2:3]),
            frozenset(texts[3:]),
        }
    assert len(groups(texts, method="embedding", threshold=0.4)) == 2


def test_embed():
    vectors = embed(["cat", "kitten", "tax", "cat"])
    cosines = vectors @ vectors[0]
    assert (vectors.dtype, cosines[3]) == ("float32", pytest.approx(1))
    assert cosines[1] > cosines[2] + 0.2


def test_an_over_long_candidate_is_compared_and_reported():
    long = "The capital of Peru is Lima. " + "It rains little. " * 5000
    answer = choose([long, "Lima", "Cusco"], PERU)
    assert (answer.too_long, [len(meaning.wordings) for meaning in answer.meanings]) == (1, [2, 1])


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("two hundred and six bones", ["206"]),
        ("1.5 million, or 1,500,000.0", ["1500000", "1500000"]),
        ("one thousand two hundred thirty-four", ["1234"]),
        ("two three, 7-8, -3 on the 4th at 3:20", ["2", "3", "7", "8", "-3", "4", "3:20"]),
    ],
)
def test_numbers(text, numbers):
    assert [word.form for word in words_of(text) if word.kind == "number"] == numbers


def test_the_question_is_found_among_instructions():
    question = analyse("Lima lies in Peru. Where does Lima lie? Answer in one word.")
    assert (question.text, question.kind) == ("Where does Lima lie?", "phrase")


PIECES = [
    "Lima",
    "A",
    "no",
    "not",
    "the",
    "1",
    "-2.50",
    "3/4",
    "six",
    "hundred",
    "or",
    "=",
    "İ",
    "é",
    "😀",
    ",",
    ". ",
    "\n",
    " ",
]


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map(" ".join), min_size=1, max_size=3),
    st.sampled_from(
        [None, "", PERU, "What is 1 + 1?", "How many?", "Which year?", "Is it?", "Which, A or no?"]
    ),
)
def test_any_text_gets_a_label_that_its_copy_shares(texts, question):
    labels = group(texts * 2, question).labels.tolist()
    assert labels[: len(texts)] == labels[len(texts) :]


@pytest.mark.parametrize(
    ("texts", "keywords", "message"),
    [
        ([], {}, "texts must hold from 1"),
        ("Lima", {}, "texts must be a list"),
        (["a", 7], {}, r"texts\[1\] must be a string"),
        (["a"], {"question": 7}, "question must be a string"),
        (["a"], {"method": "nli"}, "method must be one of answer, text"),
        (["a"], {"extract": "("}, "extract must be a regular expression"),
        (["a"], {"extract": "a", "method": "text"}, "drop it"),
        (["a"], {"threshold": 0.5}, "threshold is for the methods"),
        (list(map(str, range(1001))), {}, "at most 1,000 distinct texts"),
        (
            ["a", "b"],
            {"method": "embedding", "embedder": "/no/such/folder"},
            "cannot load the model '/no/such",
        ),
        (["a", "b"], {"method": "entailment", "entailer": DEFAULT_EMBEDDER}, "not trained for"),
    ],
)
def test_bad_values(texts, keywords, message):
    with pytest.raises(ValueError, match=message):
        group(texts, **keywords)


def test_grouping_needs_no_other_import_and_torch_only_for_a_model():
    code = "import semtemp, sys; found = semtemp.sentences.group(['a', 'A.'], method='text'); "
    code += "print(found.labels, 'torch' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[0 0] False\n"
    )
