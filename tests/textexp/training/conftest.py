import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from textexp.backends.architectures import allow_packing
from textexp.training.recipe import Recipe
from textexp.training.task import Split, Task

WORDS = ["good", "bad", "red", "blue", *(f"w{index}" for index in range(60))]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@pytest.fixture(scope="session")
def tokenizer():
    return transformers.BertTokenizer(vocab={word: index for index, word in enumerate(SPECIAL + WORDS)})


@pytest.fixture(scope="session")
def toy_model():
    """toy_model(kind, **config): a classifier with large random weights, so that every part of it matters."""

    def build(kind="bert", **options):
        shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 3}
        shape |= {"hidden_dim": 32} if kind == "distilbert" else {"intermediate_size": 32}
        shape |= {"vocab_size": len(SPECIAL + WORDS), "pad_token_id": 0, "max_position_embeddings": 64}
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **shape | options)
        model = transformers.AutoModelForSequenceClassification.from_config(config)
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        return allow_packing(model.eval())

    return build


@pytest.fixture(scope="session")
def pairs():
    generator = np.random.default_rng(0)

    def sentence():
        return " ".join(generator.choice(WORDS[:50], generator.integers(1, 20)))

    return [(sentence(), sentence()) for _ in range(48)]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory, tokenizer):
    """The folder of a small encoder without a head."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(tokenizer), initializer_range=0.2, **shape)
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def reviews():
    """The label shapes one word (right 85% of the time) and Z another; Z agrees with the label in 90%."""
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=900)
    z, said = (y ^ (generator.random(len(y)) < noise) for noise in (0.1, 0.15))
    filler = [" ".join(generator.choice(WORDS[4:8], generator.integers(3, 7))) for _ in y]

    def texts(colours):
        return [
            f"{WORDS[1 - word]} {WORDS[2 + colour]} {rest}"
            for word, colour, rest in zip(said, colours, filler, strict=True)
        ]

    names = {"mood": np.array(["Sad", "Très content"])[y], "colour": np.array(WORDS)[2 + z]}
    return pd.DataFrame({"review": texts(z), "edited": texts(1 - z), "y": y, "z": z, **names})


@pytest.fixture(scope="session")
def task(reviews):
    parts = (reviews[:500], reviews[500:700], reviews[700:])
    return Task(
        ("sad", "glad"), "anti-causal", *(Split(rows.review, rows.y, rows.z, rows.edited) for rows in parts)
    )


@pytest.fixture(scope="session")
def recipe(encoder):
    return Recipe(model=encoder, learning_rate=0.02, batch_size=125, epochs=6, rows_per_cell=8)


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than these sweeps do."""
    monkeypatch.setattr("estimators.sweeps.result.Sweep.named_figures", lambda sweep: {})
