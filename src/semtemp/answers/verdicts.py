"""The answers that come from a short list: yes or no, and an option's letter."""

from semtemp.answers import english
from semtemp.answers.finals import Final, forms_of
from semtemp.answers.judges import Judges
from semtemp.answers.phrases import phrases_of
from semtemp.answers.questions import Question
from semtemp.answers.replies import Reply
from semtemp.answers.words import Word, clauses_of, words_of

YES, NO = Final(("yes",), "yes"), Final(("no",), "no")
MIN_CERTAINTY = 0.9  # the entailment model's, that a reply implies a yes or a no


def verdict(words: list[Word]) -> Final | None:
    """What the clauses say that are nothing but a yes or a no, such as "not true". They must agree."""
    said, hinted = set(), set()
    for clause in clauses_of(words):
        forms = [word.form for word in clause]
        yes, no = english.YES & {*forms}, english.NO & {*forms}
        is_bare = _weighty(clause) <= english.YES | english.NO and forms != ["no", "question"]
        opens = clause[0] is words[0] and forms[0] in ("yes", "no") and english.PRONOUNS & {*forms[1:2]}
        if forms[0] in english.QUESTION_WORDS:  # "Why not?"
            continue
        if is_bare and yes and no:
            return None
        if opens:  # "No it isn't"
            said.add(YES if forms[0] == "yes" else NO)
        elif is_bare and (yes or no) and (not clause[0].is_aside or english.DISOWNING & {*forms}):
            said.add(YES if bool(yes) != ("not" in forms) else NO)
        elif is_bare and said and "not" in forms and forms[0] in english.PRONOUNS:  # "Right, it is not"
            said.add(NO)
        elif is_bare and ("not" in forms or english.ASSENT & {*forms} or forms[-1] in english.AUXILIARIES):
            hinted.add(NO if "not" in forms else YES)  # "Certainly not", "It is"
    # "Sure! The sun is a star" only agrees to answer.
    found = said or (set() if _weighty(words) else hinted)
    return found.pop() if len(found) == 1 else None


def implied_verdicts(replies: list[Reply], question: Question, judges: Judges) -> list[Final | None]:
    """Of replies that say neither yes nor no: whether they say the question back, deny it, or entail it."""
    asked = words_of(question.text)
    topic = _content(asked)
    found: dict[int, Final | None] = {}
    for at, reply in enumerate(replies):
        own = [
            (some[0].is_denied, _content(some)) for some in clauses_of(reply.words) if not some[0].is_aside
        ]
        forms = {word.form for word in reply.words}
        if (
            reply.text.endswith("?")
            or not forms & {*topic}
            or forms & {"if", "whether"}
            or question.is_negated
        ):
            found[at] = None
        elif any(is_denied and said == topic[-len(said) :] for is_denied, said in own):  # "but not a planet"
            found[at] = NO
        elif (False, topic) in own:
            found[at] = YES
    rest = [at for at in range(len(replies)) if at not in found]
    proposal = question.text[asked[1].start if len(asked) > 1 else 0 :].rstrip("?") + "."
    for at, (yes, no) in zip(rest, judges.entail([(replies[at].text, proposal) for at in rest]), strict=True):
        found[at] = YES if yes > MIN_CERTAINTY else NO if no > MIN_CERTAINTY else None
    return [found[at] for at in range(len(replies))]


def _content(words: list[Word]) -> list[str]:
    return [word.form for word in words if word.is_content]


def _weighty(words: list[Word]) -> set[str]:
    return {form for form in _content(words) if not form.endswith("ly")} - {
        "statement",
        "claim",
        "all",
        "way",
    }


def chosen_letter(reply: Reply, question: Question) -> Final | None:
    """The option that a reply chooses, by its letter or else by its text. Without options, a plain letter."""
    own = [word for word in reply.words if not word.is_aside and (not word.is_denied or question.is_negated)]
    clauses, allowed = clauses_of(own), question.options or [*"abcde"]

    def letters(clause: list[Word]) -> list[str]:  # a small "a" among other words is the article
        return [w.form for w in clause if w.form in allowed and (w.kind != "filler" or len(clause) == 1)]

    def is_bare(clause: list[Word]) -> bool:
        return bool(letters(clause)) and {*_content(clause)} <= {*allowed}

    named = [clause for clause in clauses if letters(clause)]
    if any(len(letters(one)) > 1 and not {"and", "or"} & {w.form for w in one} for one in named[:1]):
        return None  # "A over B"
    if not (question.wants_letter or (clauses and is_bare(clauses[0]))):
        return None
    if not named:
        return _by_its_text(own, question)
    praised = [
        one for one in named if {"correct", "right", "best", "answer", "choose"} & {w.form for w in one}
    ]
    if len(praised) == 1 and not reply.is_stated:
        return _options(letters(praised[0]))
    # "A, B and C" are all chosen, and the letters of a later sentence are not.
    first = [
        one for one in named if one[0].sentence == named[0][0].sentence and (one is named[0] or is_bare(one))
    ]
    chosen, others = ({letter for one in some for letter in letters(one)} for some in (first, named))
    leads = named[0] is clauses[0] and is_bare(named[0]) and not any(map(is_bare, named[len(first) :]))
    return _options([*chosen]) if reply.is_stated or leads or chosen == others else None


def _by_its_text(words: list[Word], question: Question) -> Final | None:
    said = _spaced(words)
    texts = {letter: _spaced(words_of(text)) for letter, text in question.options.items()}
    held = [letter for letter, text in texts.items() if text.strip() and text in said]
    held = [one for one in held if not any(texts[one] in texts[other] for other in held if other != one)]
    return _options(held) if len(held) == 1 else None


def _spaced(words: list[Word]) -> str:
    return " " + "".join(f"{form} " for phrase in phrases_of(words) for form in forms_of(phrase))


def _options(letters: list[str]) -> Final:
    ordered = sorted({*letters})
    return Final(tuple(ordered), " and ".join(map(str.upper, ordered)))
