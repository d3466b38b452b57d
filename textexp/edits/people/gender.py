"""Changing the gender of everyone in a text."""

import regex

from textexp.edits.editor import Editor
from textexp.edits.people import pronouns
from textexp.edits.people.mentions import DETERMINERS, POSSESSIVES, Mention, replaced, word_set
from textexp.edits.people.names import gender_of_name, new_names
from textexp.edits.people.nouns import FEMALE_NOUNS, GENDERED_NOUNS, person_after
from textexp.english import parts_of_speech
from textexp.words import WORD

_PRONOUNS = {
    "he": "she",
    "she": "he",
    "him": "her",
    "hers": "his",
    "himself": "herself",
    "herself": "himself",
}
_TITLES = {"mr": "ms", "ms": "mr", "mrs": "mr", "miss": "mr"}
_SEXES = {"male": "female", "female": "male", "males": "females", "females": "males"}
_OTHER_GENDER = GENDERED_NOUNS | _PRONOUNS | _TITLES | _SEXES
_ROYAL = word_set("king queen prince princess kings queens princes princesses emperor empress duke duchess")
# These are written with a capital when they stand for a name.
_FAMILY = word_set(
    "mom mum dad mommy daddy mother father grandma grandpa grandmother grandfather aunt uncle sir madam"
)
_BEFORE_A_NAME = _ROYAL | word_set("aunt uncle sir father mother brother sister")
_LONGEST_PHRASE = 4
_CHILDBEARING = regex.compile(
    r"(?i)(?:'s)?(?: (?!i\b)\w+){0,3} (?:pregnan|g[ai]v\w+ birth|breast\W?fe|womb\b)"
)
# Set phrases in which the <word> names nobody's gender, or has no counterpart.
_IDIOMS = regex.compile(
    r"""\b(?:oh|ah|aw|yeah|hey)\W+<(?:man|boy)> | \boh\W+<brother> | \b(?:yo)?u\ <guys> | little\ <guys?>
    | \b(?:but|and)\ <(?:man|boy)>(?:,|\ (?:is|was|did|do|does|am|i|it|this)\b) | <he>\W+he\b | \bhe\W+<he>
    | \bto\ <(?:man|father|mother|husband)>\ (?:the|a|an|up)\b | <man>\W(?:made|hours?|power|kind|cave)\b
    | \b(?:snow|spider|bat|iron|pac)\ <m[ae]n> | \b(?:cow|tom)\ <boys?> | <(?:boy|girl)>\ scout
    | <(?:mother|daughter)>\W?(?:board|nature|earth|tongue|ship|lode|land|country|goose|hood|f\w*k|f\W)
    | <mother>(?:\Wof\W(?:pearl|all)|'s\ milk) | <(?:father|mother)s?>'?s?\ day\b
    | (?:founding|church)\ <fathers?>
    | <father>\ (?:time|christmas) | <grandfather>\ cl(?:ock|ause) | <wives>\W+tale
    | <sister>\ (?:compan|cit|site|ship|store|brand|publication) | <sons?>\ of\ (?:a\ )?(?:bitch|gun|god|man)
    | <brother>\ (?:machine|printer|sewing|label|toner) | big\ <brother>\ is\ watching
    | <lady>\ ?(?:bug|bird|finger|luck|like\b) | our\ <lady>\ of | <guy>\ (?:wire|line|rope)
    | \b(?:bad|good|wise|fall|tough|family)\ <guys?> | \b(?:leading|first|bag)\ <lad(?:y|ies)>
    | \b(?:hand|best|leading|door|straw|hit|con|front|middle|yes|common|fellow|no|ladies'?)\ <m[ae]n>
    | \bmy\ <man> | <boy>\ (?:band|shorts|meets)
    | \b(?:one|two|three|\d)\ <(?:wo)?man>\ (?:show|band|army|team|crew|tent) | <ladies>'?\ (?:man|room|night)
    | \b(?:bus|fan|home|poster|whipping|golden|pool|frat|mama'?s|ol'?e?)\ <boys?>
    | \b(?:drama|drag|prom|beauty|dairy)\ <queens?> | \bsugar\ <(?:daddy|mama)> | <uncle>\ (?:sam|tom)\b
    | <(?:mom|mum)>\W(?:and|&|n)\Wpop | <boyfriend>\ (?:jean|fit|cut|style) | <man>\ (?:up|enough)\b
    | <(?:boy|girl)>\ friend | \b(?:boy|man)\W+oh\b | <mum>'s\ the\ word | ke(?:ep|pt)\w*\ <mum>""",
    regex.IGNORECASE | regex.VERBOSE,
)


def swap_gender(text: str, editor: Editor) -> str:
    """First names, pronouns and gendered nouns all change gender together.

    If the role of a pronoun is in doubt, or a woman is pregnant, the whole text stays, since the rest would
    no longer agree with that word.
    """
    new = new_names(text, editor, other_gender=True)
    is_whole = True
    for match in WORD.finditer(text):
        word = match[0].lower()
        if word not in _OTHER_GENDER and word not in ("her", "his"):
            continue
        mention = Mention(match)
        if word == "miss" and not (mention.is_capitalised and mention.next.is_capitalised):
            continue
        if not mention.is_editable or (word in ("her", "his") and _opens_a_title(mention)):
            other = None
        elif _is_with_child(mention):
            other, is_whole = None, False
        elif word in ("her", "his"):
            other = pronouns.other_gender(mention, editor)
            is_whole &= other is not None
        elif word == "sir" and mention.next and mention.next.match.start() in new:
            other = "dame"
        else:
            other = _OTHER_GENDER[word] if _gives_a_gender(mention, new) else None
        if other is None:
            editor.leave(match)
        else:
            new[match.start()] = other
    return replaced(text, WORD, new) if is_whole else text


def _opens_a_title(pronoun: Mention) -> bool:
    return pronoun.is_capitalised and not pronoun.opens_sentence and pronoun.next.is_capitalised


def _is_with_child(mention: Mention) -> bool:
    is_female = mention.word in FEMALE_NOUNS or mention.word in ("she", "her")
    return is_female and (
        mention.previous.word == "pregnant" or _CHILDBEARING.match(mention.tail) is not None
    )


def _gives_a_gender(mention: Mention, renamed: dict[int, str]) -> bool:
    """Whether it tells the gender of a person, and is no part of a name, a unit or a set phrase."""
    word, previous, following = mention.word, mention.previous, mention.next
    if _is_in_idiom(mention):
        return False
    if word in _PRONOUNS:
        is_initials = mention.written == "HE" and previous.word in DETERMINERS - {"that"}
        return not is_initials and not (word in ("he", "she") and mention.opens_compound)
    if word in _TITLES:
        return _is_title(mention)
    if word in _BEFORE_A_NAME and following.is_capitalised:
        return following.match.start() in renamed or (
            word in ("aunt", "uncle") and following.word not in gender_of_name()
        )
    if _is_in_a_name(mention):
        return False
    if word in _SEXES:
        return (
            word.endswith("s")
            or person_after(mention)
            or (
                not _modifies_a_noun(mention)
                and not regex.match(r"\W*(?:and|or|to|/|-)", mention.tail)
                and previous.word in word_set("a am is as")
            )
        )
    if word in _ROYAL:
        return previous.word in DETERMINERS and not _modifies_a_noun(mention) and not _is_about_beds(mention)
    if mention.opens_compound or mention.closes_compound:
        return (
            regex.match(r"(?i)-(?:in-law|to-be)", mention.tail) is not None
            or regex.search(r"(?i)\b(?:ex|step|half|great|grand|old)-\Z", mention.lead) is not None
        )
    return word not in ("man", "boy", "girl") or _is_one_person(mention)


def _is_one_person(noun: Mention) -> bool:
    """Whether "man", "boy" or "girl" is neither an exclamation nor, with no determiner, mankind."""
    if regex.match(r"(?i) (?:who|(?:&|and|or) (?:woman|girl|boy))\b", noun.tail):
        return True
    if regex.search(r"(?i)\b(?:man|woman|boy|girl) (?:&|and|or) \Z", noun.lead):
        return True
    word = noun.previous
    if noun.word == "man" and word.tag == "NN":  # "the door man", or "that is my car man"
        return False
    for _ in range(_LONGEST_PHRASE):
        if (
            word.word in DETERMINERS
            or word.tag == "CD"
            or word.word.endswith("'s")
            or word.word in ("what", "which")
        ):
            return True
        if word.closes_compound or (word.tag.startswith("JJ") and not word.previous) or word.word == "old":
            return True
        if not word or (word.tag[:2] not in ("JJ", "NN", "RB", "") and word.tag not in ("VBN", "VBG")):
            break
        word = word.previous
    return noun.previous.tag == "JJ" or noun.previous.looks_proper


def _is_in_idiom(mention: Mention) -> bool:
    marked = f"{mention.lead[-20:]}<{mention.word}>{mention.tail[:20]}"
    return _IDIOMS.search(marked) is not None


def _is_title(title: Mention) -> bool:
    """Whether a name follows, as it does not in "20 ms" or "MS Word"."""
    name = regex.match(r"(?:\. ?| )(?:(?:and|&) mrs?\.? )?(\p{L}+)", title.tail, regex.IGNORECASE)
    if not name or regex.search(r"\d ?\Z", title.lead) or name[1].lower() in ("coffee", "clean", "potato"):
        return False
    if name[1].lower() in parts_of_speech() and parts_of_speech().get(name[1].capitalize()) != "NNP":
        return False  # a nickname, as "Mr. Nice" is
    if title.word == "ms" or title.written == "MR":
        return title.is_capitalised and name[1][0].isupper()
    return True


def _is_in_a_name(mention: Mention) -> bool:
    previous = mention.previous
    if mention.written.isupper():
        return previous.word not in POSSESSIVES and not (previous.written + mention.next.written).isupper()
    if not mention.is_capitalised or (previous.word in POSSESSIVES and not mention.next.looks_proper):
        return False
    if previous.looks_proper or (mention.next.is_capitalised and mention.next.word != "i"):
        return True
    partner = mention.next.next
    if mention.next.word in ("and", "of") and partner.is_capitalised and partner.tag:  # "Mother and Child"
        return partner.word not in GENDERED_NOUNS
    return not mention.opens_sentence and mention.word not in _FAMILY


def _modifies_a_noun(mention: Mention) -> bool:
    following = mention.next
    return mention.opens_compound or (
        bool(following) and following.tag in ("NN", "NNS", "JJ", "") and "'" not in following.word
    )


def _is_about_beds(mention: Mention) -> bool:
    return (
        regex.search(
            r"(?i)\b(?:size[ds]?|beds?|mattress|sheets?|comforter|duvet|pillow|quilt|blanket)",
            mention.lead + mention.tail,
        )
        is not None
    )
