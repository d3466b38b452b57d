import gzip
import json
import runpy
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cfinv.errors import CfinvError
from textexp.corpora.nli import has_negation, read_nli
from textexp.corpora.reviews import read_reviews


def lines(path, records, spell=json.dumps):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines(spell(record) + "\n" for record in records)
    return path


def by_text(reviews):
    return {text: tuple(rest) for text, *rest in reviews.itertuples(index=False)}


def test_amazon_2014_has_vote_pairs_and_python_literals_as_metadata(tmp_path):
    reviews = [
        {"asin": "0001", "reviewText": "Warm.", "overall": 5.0, "helpful": [3, 9]},
        {"asin": "0002", "reviewText": "Leaks.", "overall": 1.0, "helpful": [0, 2]},
    ]
    items = [
        {"asin": "0001", "categories": [["Apparel", "Men's"], ["Apparel", "Clothing"]]},
        {"asin": "0002", "title": 'A 6" boot', "categories": [["Boots"]]},
    ]
    metadata = lines(tmp_path / "meta.json.gz", items, repr)
    assert by_text(read_reviews(lines(tmp_path / "reviews.json.gz", reviews), metadata=metadata)) == {
        "Warm.": (5, 3, ("Apparel", "Men's", "Clothing")),
        "Leaks.": (1, 0, ("Boots",)),
    }


def test_amazon_2018_has_ragged_keys_and_votes_as_text(tmp_path):
    reviews = [
        {"asin": "A", "reviewText": "Warm.", "overall": 5.0, "vote": "1,341", "style": {"Size:": "M"}},
        {"asin": "A", "reviewText": " warm. ", "overall": 4.0},
        {"asin": "A", "overall": 4.0, "vote": "2"},
        {"asin": "B", "reviewText": "Thin.", "overall": 2.0, "vote": 5},
        {"asin": "C", "reviewText": "Fine.", "overall": 3.0},
    ]
    items = [
        {"asin": "A", "category": []},
        {"asin": "A", "category": ["Hats &amp; Caps"]},
        {"asin": "B", "category": ["Clothing"]},
    ]
    metadata = lines(tmp_path / "meta.json", items)
    assert by_text(read_reviews(lines(tmp_path / "reviews.json", reviews), metadata=metadata)) == {
        "Warm.": (5, 1341, ("Hats & Caps",)),
        "Thin.": (2, 5, ("Clothing",)),
        "Fine.": (3, 0, ()),
    }


def test_amazon_2023_joins_on_the_parent_item(tmp_path):
    review = {"asin": "A", "parent_asin": "P", "text": "Snug.", "rating": 4.0, "helpful_vote": 2}
    reviews = lines(tmp_path / "reviews.jsonl", [review])
    items = [{"parent_asin": "A", "categories": ["Shoes"]}, {"parent_asin": "P", "categories": ["Clothing"]}]
    joined = read_reviews(reviews, metadata=lines(tmp_path / "meta.jsonl", items))
    assert by_text(joined) == {"Snug.": (4, 2, ("Clothing",))}
    with pytest.raises(CfinvError, match="none of the reviews' items"):
        read_reviews(reviews, metadata=lines(tmp_path / "other.jsonl", items[:1]))


def test_any_table_is_read_by_its_column_names(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text('Body,Stars,Likes,Aisle,text\nNA,5,"[4, 6]",Hats,x\n"Bad, really",1,,,y\n')
    reviews = read_reviews(path, text="body", rating="Stars", votes="Likes", category="Aisle")
    assert by_text(reviews) == {"NA": (5, 4, ("Hats",)), "Bad, really": (1, 0, ())}
    with pytest.raises(CfinvError, match="rating= from: Body, Stars"):
        read_reviews(path)
    with pytest.raises(CfinvError, match="did you mean 'Likes'"):
        read_reviews(path, rating="Stars", votes="Like")


def test_a_tag_in_another_case_is_the_same_tag(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("text,rating,category\na,5,HATS\nb,4,Hats\nc,1, Hats\n")
    assert set(read_reviews(path)["category"]) == {("Hats",)}


def test_a_rating_on_another_scale_is_refused(tmp_path):
    path = lines(tmp_path / "films.jsonl", [{"text": "Dull.", "rating": 4}, {"text": "Fun.", "rating": 9}])
    with pytest.raises(CfinvError, match="row 2.*1 to 5 stars"):
        read_reviews(path)


def test_the_sample_is_uniform_and_ignores_order_and_repeats(tmp_path):
    reviews = [{"text": f"review {number}", "rating": 1 + 4 * (number >= 1000)} for number in range(2000)]
    parts = [lines(tmp_path / f"{k}.jsonl", reviews[k::8] + reviews[:50]) for k in range(8)]
    sample = read_reviews(parts, rows=200)
    assert sample.equals(read_reviews(lines(tmp_path / "reversed.jsonl", reviews[::-1]), rows=200))
    assert sample["text"].nunique() == 200
    assert 0.4 < (sample["rating"] == 5).mean() < 0.6


def test_memory_does_not_grow_with_the_corpus(tmp_path):
    def peak(paths, rows):
        tracemalloc.start()
        read_reviews(paths, rows=rows)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    paths = [
        lines(
            tmp_path / f"{k}.jsonl", ({"text": f"{k} {n} " + "x" * 40_000, "rating": 5} for n in range(100))
        )
        for k in range(12)
    ]
    few = peak(paths[:3], rows=20)
    assert peak(paths, rows=20) < 1.2 * few
    assert peak(paths, rows=2000) > 1.5 * few


PAIRS = [
    ('"Go," he said', "n/a", "neutral"),
    ("It rained.", "Nobody got wet.", "contradiction"),
    ("Unclear.", "Nobody agreed.", "-"),
    ('She said "no', "She spoke.", "entailment"),
]
LABELLED = [pair for pair in PAIRS if pair[2] != "-"]


def write_pairs(folder, form):
    if form == "jsonl":
        keys = ("sentence1", "sentence2", "gold_label")
        return lines(folder / "pairs.jsonl", [dict(zip(keys, pair, strict=True)) for pair in PAIRS])
    if form == "tsv":
        rows = [("sentence1", "sentence2", "gold_label"), *PAIRS]
        return lines(folder / "pairs.txt", rows, lambda row: "\t".join([row[2], "parse", *row[:2]]))
    frame = pd.DataFrame(PAIRS, columns=["premise", "hypothesis", "label"])
    frame["label"] = frame["label"].map({"entailment": 0, "neutral": 1, "contradiction": 2, "-": -1})
    frame.to_parquet(folder / "pairs.parquet")
    return folder / "pairs.parquet"


@pytest.mark.parametrize("form", ["jsonl", "tsv", "parquet"])
def test_every_form_of_multinli_gives_the_same_pairs(tmp_path, form):
    assert list(read_nli(write_pairs(tmp_path, form)).itertuples(index=False, name=None)) == LABELLED


def test_a_tokenised_copy_of_a_pair_is_a_repeat(tmp_path):
    pairs = [("It's late.", "Don't go."), ("It 's late .", "Do n't go"), ("It's late.", "Go.")]
    path = lines(
        tmp_path / "p.jsonl", [{"premise": a, "hypothesis": b, "label": "neutral"} for a, b in pairs]
    )
    assert read_nli(path)["hypothesis"].tolist() == ["Don't go.", "Go."]


def test_the_published_split_is_aligned_by_its_labels(tmp_path):
    data, split_file = write_pairs(tmp_path, "jsonl"), tmp_path / "metadata_random.csv"
    header = ",gold_label,sentence2_has_negation,split\n"
    split_file.write_text(header + "0,2,0,2\n1,0,1,0\n3,1,0,1\n")
    assert read_nli(data, split_file=split_file)["part"].tolist() == ["test", "train", "validation"]
    for rows, problem in (("0,0,0,2\n1,2,1,0\n3,1,0,1\n", "another label"), ("0,2,0,2\n", "splits 1 pairs")):
        split_file.write_text(header + rows)
        with pytest.raises(CfinvError, match=problem):
            read_nli(data, split_file=split_file)


def test_negation_follows_sagawa():
    texts = ["No, thanks.", "NEVER!", "It is not so.", "no-one came", "Nothing's left", "I know"]
    assert has_negation(texts).tolist() == [True, True, False, False, False, False]


def convert_blitzer(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["convert_blitzer.py", *map(str, arguments)])
    runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "convert_blitzer.py"), run_name="__main__")


def test_blitzer_conversion(tmp_path, monkeypatch):
    def review(helpful, text):
        fields = {"helpful": helpful, "rating": "2.0", "review_text": text}
        return "<review>\n" + "".join(f"<{k}>\n{v}\n</{k}>\n" for k, v in fields.items()) + "</review>\n"

    source = tmp_path / "books" / "negative.review"
    source.parent.mkdir()
    source.write_text(review("3 of 5", "War & <b>peace\n\nis long") + review("", "Dull"))
    convert_blitzer(monkeypatch, tmp_path / "out.jsonl", source)
    assert by_text(read_reviews(tmp_path / "out.jsonl")) == {
        "War & <b>peace\n\nis long": (2, 3, ("books",)),
        "Dull": (2, 0, ("books",)),
    }


def test_real_womens_clothing_counts(real_data):
    reviews = read_reviews(real_data / "reviews" / "womens_clothing_ecommerce.csv.gz")
    stars = np.sign(reviews["rating"] - 3)
    assert pd.crosstab(stars, reviews["votes"] > 0).loc[[-1, 1]].values.tolist() == [
        [930, 1439],
        [8212, 9230],
    ]


def test_real_amazon_samples(real_data):
    folder = real_data / "amazon_format_samples"
    joined = read_reviews(folder / "2018_reviews.json", metadata=folder / "2018_meta.json.gz")
    assert joined["votes"].max() == 1341
    assert {tags[0] for tags in joined["category"] if tags} == {"Magazine Subscriptions"}
    for name, text in (("2014_reviews.json", "reviewText"), ("2023_reviews.jsonl", "text")):
        expected = pd.read_json(folder / name, lines=True)[text].str.lower().str.split().str.join(" ")
        assert len(read_reviews(folder / name)) == expected[expected != ""].nunique()


def test_real_multinli_groups(real_data):
    pairs = read_nli(real_data / "nli" / "mnli" / "dev_matched_5k.tsv.gz")
    groups = pd.crosstab(pairs["label"], has_negation(pairs["hypothesis"]))
    assert groups.values.tolist() == [[1396, 268], [1736, 48], [1512, 40]]


def test_flawed_reviews_are_counted_and_left_out(tmp_path):
    good = {"text": "fine", "rating": 5.0, "helpful": [2, 3]}
    flawed = [{"text": "a", "rating": 0.0}, {"text": "cut \ud83d"}, {"text": "b", "helpful": []}]
    (path := tmp_path / "r.jsonl").write_text("\n".join(json.dumps(good | flaw) for flaw in [{}, *flawed]))
    with pytest.warns(
        UserWarning, match="1 with a rating of 0, 1 with half a character, 1 with an empty list"
    ):
        assert read_reviews(path)[["text", "votes"]].to_numpy().tolist() == [["fine", 2]]
    path.write_text("\n".join(json.dumps(good | {"rating": stars}) for stars in range(5)))
    with pytest.raises(CfinvError, match="ratings of 0 and none of 5"):
        read_reviews(path)


def test_pairs_that_differ_in_an_amount_are_no_repeats(tmp_path):
    prices = ["$1.50.", "$150.", "£150.", "$ 1.50 ."]
    rows = "".join(f"It costs {price}\tIt is cheap.\tneutral\n" for price in prices)
    (path := tmp_path / "n.tsv").write_text(f"premise\thypothesis\tlabel\n{rows}", encoding="utf-8")
    assert read_nli(path)["premise"].tolist() == [f"It costs {price}" for price in prices[:3]]
