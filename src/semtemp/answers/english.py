"""The English words that grouping knows. All other words are compared by their spelling, or by a model."""

from fractions import Fraction


def _list(words: str) -> list[str]:
    return words.split()


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


AUXILIARIES = _set(
    "is are was were am do does did can could will would shall should may might must has have had"
)
QUESTION_WORDS = _set("what which who whom whose when where why how")
SPEAKER = _set("i me my we")
PRONOUNS = _set("i it he she we they that this there")
ASSENT = _set("absolutely certainly definitely indeed sure surely course exactly")
# Where a clause starts. The first of these give a reason or a contrast, and not the answer.
ASIDES = _set("because since although though whereas while unlike despite instead rather check verify note")
CONJUNCTIONS = (ASIDES | _set("but however which so therefore thus hence")) - _set("check verify note")
# They are no part of an answer, unless a capital makes them part of a name.
FILLERS = (AUXILIARIES | QUESTION_WORDS | SPEAKER | ASSENT | CONJUNCTIONS) | _set(
    "of in on at to for from by with as into through about around during according if a an the this that "
    "these those it its he him his she her they them their our there here be been being having and or than "
    "then also just only very actually really probably likely maybe perhaps possibly typically usually "
    "generally quite approximately approx roughly nearly currently well clearly obviously ok okay oh ah hmm "
    "wait think believe guess say mean answer question final correct option choice called known named "
    "located situated let you your please such "
    "between along across throughout within via including include includes"
)
NEGATIONS = _set("not no never neither nor cannot except hardly barely")
# A question is taken to be in another language if it has none of the first, or two of the second.
COMMONEST = QUESTION_WORDS | _set("the of in on is are does did can for by with and to from name has")
FOREIGN = _set(
    "ist sind der die das ein eine est une le la les el es que cual quel qual het een wat il di da e"
)

# A clause with one of the first, or with one of each of the other two, gives a view that isn't the reply's.
DISOWNING = _set(
    "mistake mistaken mistakenly wrong wrongly incorrect incorrectly misconception myth tempting"
)
OTHERS = _set("many some people most other student you often commonly might first initially")
OPINIONS = _set("think thought say believe pick choose guess assume expect claim suppose")
# What follows one of these replaces all that came before.
STATING = [
    tuple(phrase.split())
    for phrase in (
        *("final answer", "answer is", "answer would be", "answer should be", "answer must be", "answer was"),
        *("correct option", "correct choice", "wait", "i mean", "i meant", "correction", "no actually"),
    )
]

CORRECTIONS = _set("actually sorry no oop scratch rather")  # so does a lone name or value after these
CONCLUSIONS = _set("so therefore thus hence but then")

YES = _set("yes yeah yep yup true correct right affirmative oui ja si sim")
NO = _set("no nope nah false incorrect untrue wrong negative non nein nao")
# A clause declines if it has one of the first, or denies that the speaker does something or that one knows.
DECLINING = _set("sorry apologize apologise unable unsure uncertain unaware unknown unclear dunno idk cutoff")
KNOWING = _set("idea clue sure certain know known information")
REFUSALS = ("I forget.", "I can't remember.", "Beats me.", "It is impossible to say.", "Who knows?")

EXPLAINING = _set("why explain describe write list summarize summarise compare discuss")
CALCULATING = _set("calculate compute solve evaluate simplify plus minus divided multiplied")
ORDERING = _set("order sort rank arrange sequence alphabetically")
MEASURES = _set("many much old far tall high long deep wide fast heavy hot cold big large")
QUANTITIES = _set(
    "number percentage percent fraction temperature age speed height length distance weight mass population "
    "price cost root sum value probability volume year date"
)

MONTHS = _list("january february march april may june july august september october november december")
ROMAN = _list("i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx xxi xxii xxiii")
ABBREVIATIONS = _set("mr mrs ms dr st mt vs approx jan feb aug sep sept oct nov dec")
TITLES = _set("a dr sir dame president emperor pope professor general")
PARTICLES = _set("of the de da del della di du la le van von der den bin al")  # inside a name
TITLE_WORDS = _set("the of in on at to for from by with")  # a title may give them a capital, or not
SHORTENED = {"saint": "st", "mount": "mt", "doctor": "dr", "junior": "jr", "senior": "sr"}
NAMING = _set("called known named referred termed")
PLACES = _set("city town village state county province region country kingdom island isle")
FEATURES = _set(
    "river ocean sea desert mountain island mt planet corporation inc ltd fc"
)  # the Nile River is the Nile

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7}
SCALES |= {"billion": 10**9, "trillion": 10**12}
MONEY_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
PARTS = {"half": Fraction(1, 2), "halve": Fraction(1, 2), "quarter": Fraction(1, 4)} | {
    word: Fraction(1, n)
    for n, word in enumerate(_list("third fourth fifth sixth seventh eighth ninth tenth"), 3)
}
SIGNS = {
    "minus ": "-",
    "negative ": "-",
    "more than ": ">",
    "greater than ": ">",
    "over ": ">",
    "above ": ">",
}
SIGNS |= {"less than ": "<", "fewer than ": "<", "under ": "<", "below ": "<", "before ": "<", "after ": ">"}
SIGNS |= {"at least ": "\u2265", "at most ": "\u2264", "up to ": "\u2264"}
# What follows a number and is no unit of pint's.
LABELS = {
    name: label
    for label, names in {
        "$": "dollar usd us$ buck",
        "\u20ac": "euro eur",
        "\u00a3": "gbp",
        "\u00a5": "yen jpy",
        "\u20b9": "rupee inr",
        "\u00a2": "cent",
        "yuan": "yuan",
        "peso": "peso",
        "franc": "franc chf",
        "pence": "pence penny",
        "BC": "bc bce",
        "AD": "ad ce",
        "a.m.": "am",
        "p.m.": "pm",
    }.items()
    for name in (label, *names.split())
}
