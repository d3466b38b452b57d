import inspect
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import textexp
from cfinv.errors import CfinvError
from cfinv_cli.commands.experiment import experiment as command
from estimators.sweeps.runs import plan
from textexp.corpora.generated import generated_reviews
from textexp.corpora.nli import has_negation
from textexp.experiments.options import NAMES, ExperimentOptions
from textexp.experiments.veitch2021 import comparison
from textexp.training.recipe import Recipe
from textexp.training.sweeping import text_sweep


def task_of(name, **options):
    return comparison.TASKS[name](ExperimentOptions(name, **options))


@pytest.fixture(scope="module")
def review_file(tmp_path_factory):
    """Every review twice, the second time in capitals, under names that no reader knows."""
    reviews = generated_reviews(2500).drop(columns="counterfactual").explode("category")
    path = tmp_path_factory.mktemp("reviews") / "reviews.csv"
    doubled = pd.concat([reviews, reviews.assign(text=reviews["text"].str.upper())])
    doubled.set_axis(["Body", "Stars", "Likes", "Aisle"], axis=1).to_csv(path, index=False)
    return {"data": path, "text": "Body", "rating": "Stars", "votes": "Likes"}


def unmarked(text):
    return text.lower().replace("xxxxx", "").replace("yyyyy", "")


@pytest.mark.parametrize("name", ["synthetic", "anti-causal", "causal"])
def test_domains_have_their_gamma_and_share_no_text_with_training(name, review_file):
    task = task_of(name, **review_file, category="Aisle" if name == "anti-causal" else None)
    assert list(task.domains) == ["0.2", "0.3", "0.4", "0.5", "0.6", "0.7", "0.8"]
    gammas = [(0.3, split) for split in (task.train, task.validation, task.test)]
    for gamma, split in [*gammas, *task.domains.items()]:
        cells = np.bincount(2 * split.y + split.z)
        assert cells == pytest.approx(
            len(split.y) * np.array([0, 1, 1, 0] + float(gamma) * np.array([1, -1, -1, 1])) / 2, abs=1
        )
    tested = {unmarked(text) for split in (task.test, *task.domains.values()) for text in split.texts}
    parts = [*map(unmarked, task.train.texts), *map(unmarked, task.validation.texts), *tested]
    assert len(set(parts)) == len(parts)


def test_synthetic_marks_the_first_twenty_words_and_counts_three_stars_as_low(tmp_path):
    reviews = [{"text": f"The {n} theme" + " and so" * 20, "rating": 3 + n % 2} for n in range(200)]
    (tmp_path / "r.json").write_text(json.dumps(reviews))
    train = task_of("synthetic", data=tmp_path / "r.json").train
    for text, other, y, z in zip(train.texts, train.counterfactuals, train.y, train.z, strict=True):
        number = int(text.split()[1])
        both = [f"The{s} {number} theme" + f" and{s} so" * 8 + f" and{s}" for s in ("yyyyy", "xxxxx")]
        assert (text, other, y) == (both[z], both[1 - z], number % 2)


def test_the_category_is_a_whole_tag(tmp_path):
    top = "Clothing, Shoes & Jewelry"
    kinds = ("Clothing", "Boots", "Rings")
    reviews = [
        {"text": f"good {kinds[n % 3]} {n}", "rating": 1 + n % 5, "category": [top, kinds[n % 3]]}
        for n in range(900)
    ]
    (tmp_path / "r.json").write_text(json.dumps(reviews))
    for tags, positive in (([], {"Clothing"}), (["boots", "Rings"], {"Boots", "Rings"})):
        train = task_of("anti-causal", data=tmp_path / "r.json", tag=tags).train
        assert [text.split()[1] in positive for text in train.texts] == train.y.tolist()
        assert {text.split()[1] for text in train.texts} == set(kinds)


def test_mnli_keeps_each_premise_in_one_part():
    task = task_of("mnli", rows=1500)
    premises = [{premise for premise, _ in split.texts} for split in (task.train, task.validation, task.test)]
    assert len(set.union(*premises)) == sum(map(len, premises))
    assert (has_negation(hypothesis for _, hypothesis in task.test.counterfactuals) != task.test.z).all()


def test_the_paper_preset_is_appendix_b(monkeypatch):
    monkeypatch.setattr(
        comparison, "text_sweep", lambda _, recipe, methods, strengths, **__: (recipe, methods, strengths)
    )
    recipe, methods, strengths = textexp.experiment("synthetic", rows=300, preset="paper")
    assert (recipe.optimizer, recipe.batch_size, recipe.patience) == ("sgd", 1024, 10)
    penalised = {(method, 2**power) for method in ("marginal", "conditional") for power in range(8)}
    assert {(run.method, run.strength) for run in plan(methods, strengths)} == {("none", 0), *penalised}


@pytest.mark.parametrize("name", ["anti-causal", "causal", "mnli"])
def test_each_runs_on_the_generated_corpus(name, cli, tmp_path):
    options = ("--rows", 400, "--methods", "none,marginal", "--strengths", 8, "--seeds", 1, "--epochs", 1)
    result = cli("experiment", name, *options, "--out", tmp_path / "run", "--json").json
    assert [(run["method"], run["strength"]) for run in result["runs"]] == [("none", 0), ("marginal", 8)]
    assert "generated" in result["title"]
    assert len(result["runs"][0]["accuracy_by_domain"]) == (0 if name == "mnli" else 7)
    assert (tmp_path / "run" / "figures" / "groups.png").exists()


def test_estimated_pairing_stops_the_flips_and_exports_a_stock_model(tmp_path):
    from transformers import AutoTokenizer, pipeline

    options = {"rows": 1000, "gamma": 0.2, "batch_size": 32, "epochs": 2, "seeds": 1, "strengths": [8]}
    methods = ["none", "estimated-pairing"]
    sweep = textexp.experiment("synthetic", methods=methods, out=tmp_path, keep_models=True, **options)
    plain, paired = sweep.runs.to_dict("records")
    assert paired["flip_rate"] < 0.02 and plain["flip_rate"] > 0.2
    assert paired["accuracy_by_domain"]["0.5"] > max(plain["accuracy_by_domain"]["0.5"], 0.7)
    assert (sweep.chosen.method, set(sweep.giveaway_words)) == (
        "estimated-pairing",
        {"thexxxxx", "theyyyyy", "andxxxxx", "andyyyyy"},
    )
    classify = pipeline("text-classification", tmp_path / "model")
    texts = [f"Overall thexxxxx coat is {a} andxxxxx thexxxxx shape is {a}." for a in ("great", "awful")]
    assert [answer["label"] for answer in classify(texts)] == ["high", "low"]
    base, text = AutoTokenizer.from_pretrained(Recipe.model), "I can't<br> find theyyyyy box."
    assert type(classify.tokenizer) is type(base) and classify.tokenizer(text) == base(text)


def test_estimated_pairing_and_its_choice_use_no_pairs_and_no_test_rows():
    task = task_of("synthetic", rows=400)
    blind = replace(
        task,
        train=replace(task.train, counterfactuals=None),
        validation=replace(task.validation, counterfactuals=None),
        test=replace(task.train, counterfactuals=None),
    )
    recipe = Recipe(batch_size=64, epochs=1)
    seeing, unseeing = (text_sweep(one, recipe, ["estimated-pairing"], [1, 64]) for one in (task, blind))
    pd.testing.assert_frame_equal(seeing.validation, unseeing.validation)
    assert seeing.validation["dependence"].nunique() == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["synthetc"], "did you mean 'synthetic'"),
        (["synthetic", "--tag", "Tops"], "no use for --tag"),
        (["mnli", "--gamma", "0.2"], "no use for --gamma"),
        (["causal", "--votes", "Likes"], "--votes would be ignored without --data"),
        (["causal", "--gamma", "1"], "between 0 and 1"),
        (["causal", "--data", "absent.csv"], "no file absent.csv"),
        (["anti-causal", "--rows", "6"], "more data is needed"),
        (["anti-causal", "--tag", "Hats"], "unknown tag 'Hats'"),
        (["mnli", "--rows", "0"], "at least 1"),
        (["mnli", "--methods", "none", "--strengths", "8"], "would be ignored"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(arguments, message, cli, tmp_path):
    assert message in cli("experiment", *arguments, "--out", tmp_path / "run").error
    assert not (tmp_path / "run").exists()


def test_a_file_without_votes_or_categories_names_the_option(review_file):
    bare = {name: review_file[name] for name in ("data", "text", "rating")}
    for name, option in (("causal", "with votes="), ("anti-causal", "with category=")):
        with pytest.raises(CfinvError, match=option):
            task_of(name, **bare)


def test_python_is_told_its_own_names():
    with pytest.raises(CfinvError, match="no use for gamma=; it takes data=, rows=") as refusal:
        textexp.experiment("mnli", gamma=0.2)
    assert "--" not in str(refusal.value)


def test_the_command_has_a_flag_for_each_option_and_no_other():
    declared = set()
    for name in NAMES:
        with pytest.raises(CfinvError) as refusal:
            textexp.experiment(name, nonsense=1)
        declared |= set(str(refusal.value).partition("it takes ")[2].replace("=", "").split(", "))
    assert set(inspect.signature(command).parameters) - {"name", "as_json", "report"} == declared
