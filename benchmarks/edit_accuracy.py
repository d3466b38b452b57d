"""How often the edits of people are wrong, and how many rows get one, on corpora that they were not tuned on.

    python -m benchmarks.edit_accuracy DATA [--sample N]

DATA holds the public corpora under the names below. The rules were tuned on others: Blitzer's books, baby,
kitchen and electronics, Amazon's musical instruments, MultiNLI's training pairs and HateXplain's even rows.
With --sample, edits and unedited rows are printed for judging instead. The rules for names and nouns were
also tuned on two draws from each corpus below, so the sample comes from the rest.
"""

import argparse
import gzip
import re
import time
from pathlib import Path
from random import Random

import pandas as pd

from benchmarks.timing import hardware, print_table
from cfinv.stats import proportion
from textexp.edits.people.names import gender_of_name
from textexp.edits.perturbations import perturbed

TUNED_ON = 6000
ALSO_TUNED_ON = {"names": 70, "gender": 70, "identity": 140}
FEMININE = {"he": "she", "him": "her", "his": "her", "himself": "herself"}
MASCULINE = re.compile(r"\b(?:he|him|his|himself)\b", re.IGNORECASE)
EITHER = re.compile(r"\b(?:him|his|hers?)\b", re.IGNORECASE)
# Turning "his" into "her" would break these. Others like them stay in, and count against the edit.
UNUSABLE = re.compile(r"\b(?:she|hers?|herself)\b|\bhis\s*(?:[^\w\s\"']|$)", re.IGNORECASE)
MENTIONS = {
    "names": None,
    "gender": r"\b(?:s?he|him|his|her|(?:wo)?m[ae]n|mother|father|wife|husband|son|daughter|boy|girl)\b",
    "identity": r"\b(?:muslim|jew|jewish|christian|catholic|american|mexican|french|german|italian|chinese|"
    r"asian|african|arab|gay|lesbian|trans|deaf|disabled|elderly|immigrant|refugee)s?\b",
}


def corpora(data):
    def blitzer(name):
        with gzip.open(
            data / f"reviews/amazon2007_blitzer/{name}.review.gz", "rt", encoding="latin1"
        ) as file:
            return [
                text.strip() for text in re.findall(r"<review_text>(.*?)</review_text>", file.read(), re.S)
            ]

    return {
        "DVD and apparel reviews": blitzer("dvd") + blitzer("apparel"),
        "IMDb": pd.read_csv(data / "cad/imdb/train_paired.tsv.gz", sep="\t").Text[::2].tolist(),
        "Yelp": pd.read_csv(data / "style/yelp_style_rewrites.csv.gz").original.dropna().tolist(),
        "MultiNLI dev": pd.read_json(data / "nli/mnli/dev_matched.jsonl.gz", lines=True).premise.tolist(),
        "HateXplain, odd rows": pd.read_csv(data / "toxicity/hatexplain.csv.gz").comment[1::2].tolist(),
    }


def sentences(texts):
    split = (part for text in texts for part in re.split(r"(?<=[a-z)]{3}[.!?])\s+|\n+|(?:<br />)+", text))
    return [*dict.fromkeys(part for part in split if part.strip())]


def some(items, count, seed=0):
    return Random(seed).sample(items, min(count, len(items)))


def shown(count, total):
    share = proportion(count, total)
    return f"{count:,} of {total:,}, {share.value:.1%} [{share.lower:.1%}, {share.upper:.1%}]"


def round_trip(originals):
    """Real "him" and "his" become "her" and back. Counts: wrong, restored, rows edited, rows."""

    def feminine(word):
        return FEMININE[word[0].lower()].capitalize() if word[0].istitle() else FEMININE[word[0].lower()]

    given = [MASCULINE.sub(feminine, text) for text in originals]
    wrong = restored = edited = 0
    for original, text, new in zip(originals, given, perturbed(given, "gender").texts, strict=True):
        edited += new != text
        for truth, got in zip(EITHER.findall(original.lower()), EITHER.findall(new.lower()), strict=True):
            restored += got != "her"
            wrong += got not in ("her", truth)
    return wrong, restored, edited, len(given)


def her(named, count):
    rows = {
        name: round_trip(some([t for t in texts if EITHER.search(t) and not UNUSABLE.search(t)], count))
        for name, texts in named.items()
    }
    rows["All"] = tuple(map(sum, zip(*rows.values(), strict=True)))
    return [(name, shown(*counts[:2]), shown(*counts[2:])) for name, counts in rows.items()]


def his(texts):
    """Real "my" and "mine" become "his", and the edit must give "her" and "hers"."""
    for word, truth in (("my", "her"), ("mine", "hers")):
        pattern = re.compile(rf"\b{word}\b")
        having = some([text for text in texts if pattern.search(text) and not EITHER.search(text)], 600)
        new = perturbed([pattern.sub("his", text) for text in having], "gender").texts
        got = [found for text in new for found in EITHER.findall(text) if found != "his"]
        edited = sum("his" not in EITHER.findall(text) for text in new)
        yield f'"{word}"', shown(sum(found != truth for found in got), len(got)), shown(edited, len(new))


def against_parses(data):
    """Edited words whose tag in MultiNLI's automatic parses contradicts the edit."""
    tagged = {}
    for file in sorted((data / "nli/mnli_joshi2022").glob("dev_*.txt.gz")):
        table = pd.read_csv(file, sep="\t")
        for parse in (*table.sentence1_parse, *table.sentence2_parse):
            tags, words = zip(*re.findall(r"\((\S+) ([^\s()]+)\)", parse), strict=True)
            tagged[" ".join(words)] = tags
    for how, name, is_checked, is_right in (
        (
            "gender",
            '"her"',
            lambda old: old.lower() == "her",
            lambda new, tag: (new.lower() == "his") == (tag == "PRP$"),
        ),
        (
            "names",
            "names",
            lambda old: old.lower() not in ("a", "an"),
            lambda new, tag: tag.startswith("NNP"),
        ),
    ):
        texts = [text for text in tagged if how == "names" or re.search(r"\b[Hh]er\b", text)]
        checks = [
            is_right(new, tag)
            for text, edit in zip(texts, perturbed(texts, how).texts, strict=True)
            for old, new, tag in zip(text.split(), edit.split(), tagged[text], strict=True)
            if old != new and is_checked(old)
        ]
        yield name, shown(checks.count(False), len(checks))


def speed(texts):
    for how in MENTIONS:
        start = time.process_time()
        result = perturbed(texts, how)
        seconds = time.process_time() - start
        edited = sum(old != new for old, new in zip(texts, result.texts, strict=True))
        yield how, edited, result.doubtful, f"{seconds:.1f} s"


def marked(text, new):
    """The whole text, with each change as "[old > new]"."""
    old, new = text.split(), new.split()
    if len(old) == len(new):
        return " ".join(a if a == b else f"[{a} > {b}]" for a, b in zip(old, new, strict=True))
    return f"{text}  >>  {' '.join(new)}"


def mentioning(texts, how):
    names = rf"(?-i:\b(?=[A-Z])|^(?!.*[A-Z]).*?\b)(?:{'|'.join(gender_of_name())})\b"
    mention = re.compile(MENTIONS[how] or names, re.IGNORECASE)
    return [text for text in sorted(texts) if len(text) < 160 and mention.search(text)]


def not_tuned_on(texts):
    rest = set(texts) - set(some(texts, TUNED_ON))
    return rest.difference(*(some(mentioning(rest, how), count) for how, count in ALSO_TUNED_ON.items()))


def print_sample(named, count):
    """Short sentences that mention someone. Most identity terms are said of things, so more are drawn."""
    unseen = [not_tuned_on(each) for each in named.values()]
    for how in MENTIONS:
        size = 3 * count if how == "identity" else count
        texts = [text for each in unseen for text in some(mentioning(each, how), size)]
        pairs = list(zip(texts, perturbed(texts, how).texts, strict=True))
        for title, is_edited in (("edited", True), ("left", False)):
            rows = [marked(text, new) for text, new in pairs if (text != new) == is_edited]
            print(f"\n{how}: {len(rows)} {title}")
            print("\n".join(f"{number} {row}" for number, row in enumerate(rows, 1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, help="rows of each corpus to print for each edit")
    options = parser.parse_args()
    documents = corpora(options.data)
    named = {name: sentences(texts) for name, texts in documents.items()}
    if options.sample:
        table = pd.read_json(options.data / "nli/mnli/dev_matched.jsonl.gz", lines=True)
        return print_sample(named | {"MultiNLI dev": sentences(table.hypothesis)}, options.sample)
    print(hardware())
    columns = ["Wrong among edited pronouns", "Rows edited"]
    print_table('"Her", in sentences', ["Corpus", *columns], her(named, 700))
    reviews = {name: documents[name] for name in ("IMDb", "Yelp")}
    print_table('"Her", in whole reviews', ["Corpus", *columns], her(reviews, 200))
    print_table('"His"', ["From", *columns], his([text for texts in named.values() for text in texts]))
    print_table("Against parses", ["Edit", "Contradicted"], against_parses(options.data))
    columns = ["Edit", "Rows edited", "Doubtful words", "CPU time"]
    return print_table("1,000 Yelp reviews", columns, speed(some(documents["Yelp"], 1000)))


if __name__ == "__main__":
    main()
