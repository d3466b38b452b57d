import json

import numpy as np
import pandas as pd
import pytest
import transformers

from cfinv import CfinvError
from estimators.cells import comparable
from textexp.training.reading import Columns, read_task
from textexp.training.train import train


@pytest.fixture
def command(cli, reviews, encoder, tmp_path):
    reviews.to_csv(tmp_path / "reviews.csv", index=False)
    fixed = [
        "train",
        tmp_path / "reviews.csv",
        "--text",
        "review",
        "--y",
        "mood",
        "--structure",
        "anti-causal",
    ]
    return lambda *more: cli(
        *fixed, "--model", encoder, *more, *["--out", tmp_path / "out"] * ("--out" not in more)
    )


def test_the_chosen_model_loads_in_a_pipeline_and_scores_as_reported(command, reviews, tmp_path):
    options = ["--z", "colour", "--counterfactual", "edited", "--strengths", "0,1", "--methods", "pairing"]
    result = command(*options, "--learning-rate", 0.02, "--epochs", 4, "--max-length", 16, "--json").json
    before, after = result["runs"]
    assert result["chosen"] == {"method": "pairing", "strength": 1, "seed": 0}
    assert sorted(result["giveaway_words"]) == ["blue", "red"]
    assert after["flip_rate"] < 0.1 < 0.3 < before["flip_rate"]
    classify = transformers.pipeline("text-classification", result["model"])
    assert classify.tokenizer.model_max_length == 16
    test = reviews.iloc[np.load(tmp_path / "out" / "labels.npz")["test/rows"]]
    answers = [answer["label"] for answer in classify(list(test.review), batch_size=256)]
    assert np.mean(answers == test.mood) == after["accuracy"] > 0.75
    kinds = {path.suffix for path in (tmp_path / "out").rglob("*")}
    assert kinds == {"", ".json", ".npz", ".csv", ".png", ".safetensors", ".txt"}
    vocabulary = (tmp_path / "out" / "model" / "vocab.txt").read_text().split()  # for transformers 4
    assert vocabulary == classify.tokenizer.convert_ids_to_tokens(range(len(classify.tokenizer)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what Z is"),
        (["--z", "color"], "did you mean 'colour'"),
        (["--z", "mood"], "must be different columns"),
        (["--z", "z", "--rows-per-cell", "40"], "need batches of"),
        (["--z", "y"], "the label decides y"),
        (["--z", "edited"], "group them into fewer classes"),
        (["--z-words", "green"], "no row has one of the words"),
        (["--z", "z", "--split", "colour"], "train, validation or test is needed"),
        (["--z", "z", "--methods", "reweighting", "--strengths", "1"], "would be ignored"),
        (["--z", "z", "--methods", "pairing"], "needs a counterfactual"),
        (["--z", "z", "--batch-size", "3"], "would never act"),
        (["--z", "z", "--batch-size", "3", "--rows-per-cell", "0"], "would never act"),
        (["--z", "z", "--max-length", "513"], "from 5 to 512"),
        (["--z", "z", "--ray-gpus", "1"], "would be ignored"),
        (["--z", "z", "--device", "abacus"], "unknown device 'abacus'; use cpu, cuda or"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_folder(options, message, command, tmp_path):
    assert message in command(*options).error
    assert not (tmp_path / "out").exists()


def test_pairs_with_many_labels_and_z_missing_on_most_rows(encoder, tmp_path, no_figures):
    generator = np.random.default_rng(0)
    topic = generator.integers(6, size=600)
    frame = pd.DataFrame(
        {
            "first": [f"w{index % 30 + 10} w{index // 30 + 10}" for index in range(600)],
            "second": [f"w{code}" for code in topic],
            "topic": 5 * topic,
            "group": generator.choice(["a", "b", "c", None], 600, p=[0.15, 0.15, 0.1, 0.6]),
        }
    )
    options = {"model": encoder, "learning_rate": 0.03, "epochs": 8, "strengths": [1]}
    result = train(
        frame,
        text="first",
        text_pair="second",
        y="topic",
        z="group",
        structure="causal-confounded",
        out=tmp_path,
        **options,
    )
    assert (result.runs["accuracy"] > 0.9).all()
    assert f"loss alone: {frame.group.isna().sum()}." in str(result)
    classify = transformers.pipeline("text-classification", str(result.model))
    assert classify({"text": "w11 w12", "text_pair": "w2"})["label"] == "10"


def test_a_collapsed_sweep_exports_nothing(command, tmp_path, no_figures):
    result = command("--z", "z", "--methods", "none", "--epochs", 1, "--learning-rate", 1e30, "--json").json
    assert (result["chosen"], result["model"], result["runs"][0]["collapsed"]) == (None, None, True)
    assert not (tmp_path / "out" / "model").exists()


def test_no_text_is_on_both_sides_and_empty_rows_are_counted(reviews):
    frame = pd.concat([reviews, reviews.assign(review=reviews.review.str.upper())], ignore_index=True)
    frame.loc[:2, "review"], frame.loc[3:4, "mood"] = " ", None
    task, notes = read_task(frame, Columns("review", "mood", z_words=["Blue"]), "anti-causal")
    seen = [{text.lower() for text in split.texts} for split in task.splits().values()]
    assert sum(map(len, seen)) == len(set.union(*seen))
    assert "Rows left out for lack of a text or a label: 5." in notes
    for split in task.splits().values():
        assert split.z.tolist() == frame.z[split.rows].tolist()
        assert [task.labels[code] for code in split.y] == frame.mood[split.rows].tolist()


def test_a_split_column_is_followed(reviews):
    frame = reviews.assign(part=np.resize(["Train", "dev", "train", "test"], len(reviews)))
    task, notes = read_task(frame, Columns("review", "y", "z", split="part"), "anti-causal")
    assert task.validation.rows.tolist() == list(range(1, 900, 4))
    assert "repeat a training text" in notes[-1]
    with pytest.raises(CfinvError, match="only 0 of"):
        read_task(frame[frame.part != "dev"], Columns("review", "y", "z", split="part"), "anti-causal")


def test_a_row_and_its_counterfactual_row_are_on_one_side(reviews):
    """Augmented files list each pair twice, once from each end."""
    twins = reviews.assign(review=reviews.edited.str.upper(), edited=reviews.review, z=1 - reviews.z)
    frame = pd.concat([reviews, twins], ignore_index=True)
    task, _ = read_task(frame, Columns("review", "y", "z", counterfactual="edited"), "anti-causal")
    seen = [
        {text.lower() for text in (*part.texts, *part.counterfactuals)} for part in task.splits().values()
    ]
    assert sum(map(len, seen)) == len(set.union(*seen))


def test_validation_rows_too_few_to_choose_on_are_refused_before_training(reviews):
    reviews = pd.concat([reviews] * 4, ignore_index=True)

    def notes(against):
        """Of the validation rows, only the first ``against`` have a Z that disagrees with the label."""
        part = np.resize(["train", "dev", "test"], len(reviews))
        rare = (part == "dev") & (reviews.y != reviews.z)
        part[rare & (rare.cumsum() > against)] = "test"
        columns = Columns("review", "y", "z", split="part")
        return read_task(reviews.assign(part=part), columns, "anti-causal")[1]

    with pytest.raises(CfinvError, match="no model could be chosen"):
        notes(1)
    assert "can pass the signature test" in " ".join(notes(6))
    assert "can pass the signature test" not in " ".join(notes(900))


@pytest.mark.parametrize("start", range(0, 900, 150))
def test_a_small_file_is_split_so_that_a_model_can_be_chosen(start, reviews):
    """About 15 rows of each file have a Z that disagrees with the label, and validation gets 15% of them."""
    task, _ = read_task(reviews[start : start + 150], Columns("review", "y", "z"), "anti-causal")
    assert comparable("conditional", y=task.validation.y, z=task.validation.z)


def test_a_batch_too_small_for_every_cell_trains_and_counts_the_skipped_penalties(
    encoder, tmp_path, no_figures
):
    frame = pd.DataFrame({"t": [f"w{n % 12} w{n // 12}" for n in range(120)], "y": np.arange(120) % 3})
    frame["z"] = np.resize(["a", "b", "a", "b", None], 120)
    frame["part"] = ["train"] * 60 + ["dev", "test"] * 15 + ["test", "dev"] * 15
    options = {"model": encoder, "batch_size": 10, "epochs": 1, "strengths": [0, 1], "out": tmp_path}
    result = train(frame, text="t", y="y", z="z", split="part", structure="anti-causal", **options)
    assert result.runs["method"].tolist() == ["none", "conditional", "estimated-pairing", "reweighting"]
    assert "of 6 batches an epoch" in " ".join(result.notes)


def test_a_misspelt_keyword_is_named(reviews, tmp_path):
    with pytest.raises(CfinvError, match="did you mean 'epochs'"):
        train(reviews, text="review", y="y", z="z", structure="anti-causal", out=tmp_path, epoch=1)


@pytest.mark.parametrize("mark", ["NA", "-1"])
def test_a_placeholder_for_a_missing_label_is_never_taken_for_a_class_unasked(
    mark, command, reviews, tmp_path, no_figures
):
    names = reviews.mood if mark == "NA" else reviews.y.astype(str)
    reviews.assign(mood=names.mask(reviews.index < 30, mark)).to_csv(tmp_path / "reviews.csv", index=False)
    quick = ["--z", "colour", "--methods", "none", "--epochs", 1]
    refusal = command(*quick).error
    assert f"--missing 'mood={mark}'" in refusal and "--categorical 'mood'" in refusal

    def labels(name, *settled):
        notes = command(*quick, *settled, "--out", tmp_path / name, "--json").json["notes"]
        return json.loads((tmp_path / name / "settings.json").read_bytes())["settings"]["labels"], notes

    kept, notes = labels("dropped", "--missing", f"mood={mark}")
    assert kept == sorted(set(names)) and "Rows left out for lack of a text or a label: 30." in notes
    assert set(labels("declared", "--categorical", "mood")[0]) == {mark, *names}


def test_merged_spellings_are_listed(reviews):
    frame = reviews.assign(
        mood=reviews.mood.mask(reviews.index == reviews.y.argmin(), "sad"),
        colour=reviews.colour.mask(reviews.index == 0, "?"),
    )
    task, notes = read_task(frame, Columns("review", "mood", "colour"), "anti-causal")
    assert task.labels == ("Sad", "Très content")
    assert {"In 'mood', read 'sad' as 'Sad'.", "In 'colour', read '?' as unknown."} <= set(notes)


def test_python_is_told_its_own_names(reviews, tmp_path):
    with pytest.raises(CfinvError, match=r"a column \(z=\), its words \(z_words=\)"):
        train(reviews, text="review", y="y", structure="anti-causal", out=tmp_path)
