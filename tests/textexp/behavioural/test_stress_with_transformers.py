"""Stock transformers models, against what transformers' own pipelines say of them."""

from collections import Counter
from random import Random

import pandas as pd
import pytest
import torch
import transformers

from cfinv.errors import CfinvError
from textexp.backends.classifiers import Classifier
from textexp.behavioural.contrast_sets import contrast
from textexp.behavioural.invariance import stress
from textexp.edits.blanks import Blanks
from textexp.edits.infilling import Infiller
from textexp.necessity.analysis import features

TINY = "google/bert_uncased_L-2_H-128_A-2"
SST = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = [
    f"{who} {verb} the {thing}."
    for who in ("He", "She", "It")
    for verb in ("loved", "sold")
    for thing in ("film", "old coat", "soup")
]


def saved(folder, **config):
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(TINY, **config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY)
    with torch.no_grad():  # centred, so that edits flip some labels
        model.classifier.weight *= 50
        model.classifier.bias -= model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.mean(0)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(
        tmp_path_factory.mktemp("model"), id2label={0: "low", 1: "high"}, label2id={"low": 0, "high": 1}
    )


@pytest.fixture
def table(tmp_path):
    edited = [text.replace("He ", "She ").replace("soup", "war") for text in TEXTS]
    frame = pd.DataFrame({"Text": TEXTS, "edited": edited, "other": TEXTS[::-1], "y": ["low", "high"] * 9})
    frame.to_csv(tmp_path / "texts.csv", index=False)
    return tmp_path / "texts.csv"


@pytest.mark.parametrize("paired", [False, True])
def test_the_command_counts_the_flips_that_the_pipeline_gives(cli, folder, table, paired):
    frame = pd.read_csv(table).query("Text != edited")
    pipeline = transformers.pipeline("text-classification", str(folder))
    inputs = [
        [
            {"text": a, "text_pair": b} if paired else a
            for a, b in zip(frame[name], frame["other"], strict=True)
        ]
        for name in ("Text", "edited")
    ]
    flips = sum(a["label"] != b["label"] for a, b in zip(*map(pipeline, inputs), strict=True))
    options = ["--text", "text", "--counterfactual", "edited", *["--text-pair", "other"] * paired]
    found = cli("stress", folder, table, *options, "--json").json
    assert (found["rows"], found["applied"], found["flip_rate"]) == (18, 10, flips / 10)
    assert cli("stress", folder, table, *options, "--check").status == (flips > 0)
    assert cli("stress", folder, table, *options, "--check", "--tolerance", 0.99).status == 0
    if not paired:
        assert (
            stress(pipeline, frame["Text"], counterfactuals=frame["edited"]).flip_rate.value == flips / 10 > 0
        )


def test_a_multi_label_head_gives_the_pipelines_sigmoid(tmp_path):
    names = {0: "toxic", 1: "insult", 2: "threat"}
    folder = saved(tmp_path, id2label=names, problem_type="multi_label_classification")
    with pytest.raises(CfinvError, match="label= from: toxic, insult, threat"):
        stress(folder, TEXTS, "gender")
    [worst] = stress(folder, TEXTS, "gender", label="insult", threshold=0.3, examples=1).examples
    scores = transformers.pipeline("text-classification", str(folder))(worst.text, top_k=None)
    insult = next(each["score"] for each in scores if each["label"] == "insult")
    assert (worst.label, worst.probability) == (
        ("insult", pytest.approx(insult, abs=1e-4))
        if insult >= 0.3
        else ("not insult", pytest.approx(1 - insult, abs=1e-4))
    )


def test_an_edit_past_the_truncation_is_not_applied_but_one_that_the_tokenizer_ignores_is(folder):
    model, filler = Classifier(folder, max_length=12), "word " * 20
    result = stress(model, [f"he {filler}", f"{filler} he", "he"], "gender")
    assert (result.applied, result.cut_off) == (2, 1)
    assert stress(model, [f"he {filler}"], str.upper).applied == 1
    with pytest.raises(CfinvError, match="beyond the length"):
        stress(model, [f"{filler} he"], "gender")
    with pytest.raises(CfinvError, match="past the model's truncation"):
        contrast(model, [f"{filler} he", f"{filler} she"], ["low", "high"])
    texts = [f"he {filler}", f"{filler} he"]
    found = features(model, texts, "he", removal="delete")["he"]
    assert [context.row for context in found.contexts] == [0]


@pytest.mark.parametrize("family", ["bert", "albert"])
def test_infilling_draws_from_the_pipelines_distribution_without_the_feature(family, tmp_path):
    source = TINY
    if family == "albert":  # an architecture with no fast path, and another kind of head
        torch.manual_seed(0)
        sizes = {"embedding_size": 16, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        config = transformers.AlbertConfig(
            vocab_size=30522, num_hidden_layers=1, initializer_range=0.5, **sizes
        )
        transformers.AlbertForMaskedLM(config).save_pretrained(source := str(tmp_path))
        transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(source)
    guesses = transformers.pipeline("fill-mask", source)("it is [MASK] good and [MASK] bad", top_k=60)[1]
    words = [guess for guess in guesses if guess["token_str"].isalnum()]
    banned, allowed = words[0]["token_str"], words[1:11]
    blanks = Blanks("it is x good and x bad", ((6, 7), (17, 18)), frozenset({banned}), Random(0))
    drawn = Counter(second for _, second in Infiller(source)([blanks] * 3000))
    total = sum(guess["score"] for guess in allowed)
    assert set(drawn) <= {guess["token_str"] for guess in allowed}
    for guess in allowed:
        assert drawn[guess["token_str"]] / 3000 == pytest.approx(guess["score"] / total, abs=0.025)


def test_a_real_sentiment_model_needs_not_and_ignores_the_director(cli, tmp_path):
    opinions = [
        "is brilliant",
        "is not good",
        "is dull",
        "is not worth it",
        "has not one good scene",
        "is a joy",
        "made me laugh and cry",
        "is not funny",
    ]
    texts = [f"{name}'s film {opinion}." for name in ("Spielberg", "Nolan") for opinion in opinions]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "films.csv", index=False)
    options = ["--feature", "Spielberg", "--feature", "not", "--infiller", TINY, "--draws", 2, "--json"]
    director, negation = cli("features", SST, tmp_path / "films.csv", "--text", "text", *options).json[
        "features"
    ]
    assert director["category"] == "irrelevant"
    assert (negation["label"], negation["category"]) == ("NEGATIVE", "necessary") and negation["pn"] > 0.5


def test_reports_and_tables_keep_users_text_as_text(cli, folder, tmp_path):
    pd.DataFrame({"text": [f"=<script>$x^$ {text}" for text in TEXTS], "y": ["low", "high"] * 9}).to_csv(
        tmp_path / "t.csv", index=False
    )
    common = [folder, tmp_path / "t.csv", "--text", "text", "--report", tmp_path / "r.html"]
    for command, *options in (
        ["stress", "--swap", "film=<b>", "--perturb", "gender,markers"],
        ["stress", "--y", "y"],
        [
            "features",
            "--feature",
            "soup",
            "--feature",
            "<script>$x^$",
            "--replacements",
            "tea,<b>",
            "--reference",
            folder,
            "--out",
            tmp_path / "c.csv",
        ],
    ):
        assert cli(command, *common, *options).status == 0
        page = (tmp_path / "r.html").read_text()
        assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert not pd.read_csv(tmp_path / "c.csv")["text"].str.startswith("=").any()


def test_empty_texts_are_refused_or_skipped_on_request(cli, folder, tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n1,he is\n2,\n3,she is\n")
    command = ["stress", folder, tmp_path / "t.csv", "--text", "text"]
    assert "data row 2" in cli(*command).error
    assert cli(*command, "--skip-empty", "--json").json["rows"] == 2


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("stress", ["--check", "--tolerance", "5"], "share"),
        ("stress", ["--group", "y"], "needs --y"),
        ("stress", ["--y", "y", "--perturb", "names"], "no use for --y"),
        ("stress", ["--y", "y", "--counterfactual", "edited"], "their own labels"),
        ("stress", ["--y", "other"], "--labels"),
        ("stress", ["--swap", "he"], "OLD=NEW"),
        ("stress", ["--perturb", "names"], "nothing was tested"),
        ("stress", ["--labels", "a,b,c"], "2 outputs"),
        ("features", ["--feature", "zebra"], "occurs in none"),
        ("features", ["--removal", "delete", "--replacements", "a"], "not both"),
    ],
)
def test_bad_options_get_one_line(cli, folder, table, command, options, message):
    assert message in cli(command, folder, table, "--text", "text", *options).error


@pytest.mark.parametrize("command", ["stress", "features"])
def test_a_model_without_a_trained_head_is_refused(cli, table, command):
    assert "not a trained classifier" in cli(command, TINY, table, "--text", "text").error


def top_labels(pipeline, texts):
    return [row["labels"][0] if "labels" in row else row["label"] for row in pipeline(texts)]


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("text-classification", {"truncation": True, "max_length": 4}),
        ("text-classification", {"function_to_apply": "none"}),
        ("text-classification", {"function_to_apply": "sigmoid"}),
        ("text-classification", {"dtype": torch.bfloat16}),
        ("zero-shot-classification", {"candidate_labels": ["film", "food"]}),
    ],
)
def test_a_pipeline_is_tested_with_its_own_settings(folder, task, settings):
    pipeline = transformers.pipeline(task, str(folder), **settings)
    edited = [f"They {text.split(maxsplit=1)[1]}".replace("soup", "war") for text in TEXTS]
    before, after = (top_labels(pipeline, texts) for texts in (TEXTS, edited))
    assert Classifier(pipeline).answer(TEXTS).names.tolist() == before
    result = stress(pipeline, TEXTS, counterfactuals=edited)
    assert result.flip_rate.value == sum(map(str.__ne__, before, after)) / 18
    assert (result.mean_probability_change.n == 0) == ("function_to_apply" in settings)


def test_a_pipeline_cuts_long_texts_and_edits_past_its_own_limit_do_not_count(folder):
    texts = ["he is", "word " * 600 + "he", "word " * 10 + "he"]
    for settings, applied in (({}, 2), ({"max_length": 8, "truncation": True}, 1)):
        pipeline = transformers.pipeline("text-classification", str(folder), **settings)
        assert stress(pipeline, texts, "gender").applied == applied


def test_a_wrapper_is_called_although_it_holds_a_model(folder):
    class Wrapper:
        pipeline = transformers.pipeline("text-classification", str(folder))
        model, tokenizer = pipeline.model, pipeline.tokenizer

        def __call__(self, texts):
            return ["She" in text for text in texts]

    assert stress(Wrapper(), TEXTS, "gender").flip_rate.value == 1


@pytest.mark.parametrize("problem_type", ["regression", None])
def test_a_head_with_one_output_gives_the_shift_in_that_output(cli, table, tmp_path, problem_type):
    head = saved(tmp_path / "head", num_labels=1, problem_type=problem_type)
    frame = pd.read_csv(table).query("Text != edited")
    pipeline = transformers.pipeline("text-classification", str(head), function_to_apply="none")
    before, after = (pd.DataFrame(pipeline(list(frame[name])))["score"] for name in ("Text", "edited"))
    command = ["stress", head, table, "--text", "text", "--counterfactual", "edited", "--json"]
    found = cli(*command).json
    assert found["mean_shift"] == pytest.approx((after - before).mean(), abs=1e-3)
    assert found["mean_shift_in_sd"] == pytest.approx((after - before).mean() / before.std(), rel=1e-2)
    if problem_type is None:
        assert cli(*command, "--threshold", 0.5).json["flip_rate"] == ((before > 0) != (after > 0)).mean() > 0


def test_what_gives_no_labels_is_refused(folder, tmp_path):
    regression = saved(tmp_path, num_labels=1, problem_type="regression")
    for model in (regression, transformers.pipeline("text-classification", str(regression))):
        with pytest.raises(CfinvError, match="regression model"):
            contrast(model, TEXTS, [0, 1] * 9)
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY)
    for model, message in [
        (
            transformers.pipeline(
                "text-generation", transformers.GPT2LMHeadModel(config), tokenizer=tokenizer
            ),
            "does not classify",
        ),
        (transformers.pipeline("zero-shot-classification", str(folder)), "candidate labels"),
        (transformers.AutoModelForSequenceClassification.from_pretrained(folder), "does not classify"),
    ]:
        with pytest.raises(CfinvError, match=message):
            stress(model, TEXTS, "gender")


def test_a_model_that_gives_nan_or_one_label_does_not_pass(cli, folder, table, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path / "broken")
    for bias, status in ((1e4, 3), (float("nan"), 2)):
        model.classifier.bias.data[0] = bias
        model.save_pretrained(tmp_path / "broken")
        assert cli("stress", tmp_path / "broken", table, "--text", "text", "--check").status == status
