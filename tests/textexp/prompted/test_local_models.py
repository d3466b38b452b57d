"""Tiny random language models, against their ordinary forward pass on one text at a time."""

from random import Random

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import textexp
from cfinv.errors import CfinvError
from textexp.backends.prompted import prefix_tree

WORDS = [
    "<unk>",
    "<end>",
    "<user>",
    "<bot>",
    "yes",
    "Yes",
    "no",
    "way",
    "not",
    "sure",
    "he",
    "she",
    "is",
    "ok",
    "?",
]
SIZES = {"vocab_size": len(WORDS), "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5}
SIZES |= {"eos_token_id": 1, "bos_token_id": 1}
ATTENTION = SIZES | {"num_attention_heads": 2, "max_position_embeddings": 40}
LLAMA = ATTENTION | {"intermediate_size": 16, "num_key_value_heads": 1}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**LLAMA),
    "gpt2": lambda: transformers.GPT2Config(**ATTENTION),
    "sliding window": lambda: transformers.MistralConfig(**LLAMA, sliding_window=12),
    "alibi": lambda: transformers.BloomConfig(**SIZES, n_head=2),
}
CHAT = "<user> {{ messages[0]['content'] }} <bot> "
random = Random(0)
TEXTS = [" ".join(random.choices(WORDS[9:14], k=random.randint(1, 14))) for _ in range(30)]
TEXTS += [f"{TEXTS[0]} ?", f"{TEXTS[0]} ? not"]  # prompts that begin with another prompt and its label


def saved(folder, kind, chat_template=None):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, unk_token="<unk>", eos_token="<end>", chat_template=chat_template
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]()).eval()
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return model


@torch.no_grad()
def chance(model, prompt, reply):
    ids = [WORDS.index(word) for word in f"{prompt} {reply}".split()]
    p = model(torch.tensor([ids])).logits[0].double().softmax(-1)
    return np.prod([float(p[place - 1, ids[place]]) for place in range(len(prompt.split()), len(ids))])


@pytest.mark.parametrize(("kind", "chat"), [*((kind, None) for kind in CONFIGS), ("llama", CHAT)])
def test_label_probabilities_are_those_of_the_plain_forward_pass(kind, chat, tmp_path, monkeypatch):
    monkeypatch.setitem(prefix_tree._NODES_PER_PACK, "cpu", 20)
    model = saved(tmp_path, kind, chat)
    expected = []
    for text in TEXTS:
        prompt = f"<user> is ok {text} ? <bot>" if chat else f"is ok {text} ?"
        yes, capital, no, no_way, unsure = (
            chance(model, prompt, r) for r in ("yes", "Yes", "no", "no way", "not sure")
        )
        expected.append([yes + capital, no - no_way, no_way, unsure])
    classifier = textexp.Classifier(
        tmp_path, prompt="is ok {text} ?", labels=["yes", "no", "no way", "not sure"]
    )
    found = classifier.answer(TEXTS).scores
    assert found == pytest.approx(expected / np.sum(expected, 1, keepdims=True), abs=1e-4)
    assert found.std(0).max() > 0.05 and "of its probability" in classifier.notes[0]


def test_a_shared_prefix_is_computed_once_and_too_long_a_prompt_is_counted_apart(tmp_path):
    saved(tmp_path, "llama")
    pipeline, counts = transformers.pipeline("text-generation", str(tmp_path)), []
    classifier = textexp.Classifier(pipeline, prompt=f"{'is ok ' * 12}{{text}}", labels=["yes", "no"])
    classifier.answer(["he"])
    pipeline.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: counts.append(ids[0].numel())
    )
    answers = classifier.answer(["he is ok", "he is sure", "she is ok", "ok " * 20])
    assert sum(counts) == 24 + 3 + 1 + 3
    assert (answers.decisions >= 0).tolist() == [True, True, True, False] and "longer" in answers.notes[0]
    with pytest.raises(CfinvError, match="no tokens for the label 'maybe'"):
        textexp.Classifier(pipeline, prompt="{text}", labels=["yes", "maybe"]).answer(["he"])


def test_a_local_rewriter_writes_what_the_model_writes_alone(tmp_path):
    model, expected = saved(tmp_path, "llama"), []
    for text in TEXTS[:12]:
        ids = torch.tensor([[WORDS.index(word) for word in f"ok {text}".split()]])
        new = model.generate(ids, do_sample=False, max_new_tokens=12, pad_token_id=1)[
            0, ids.shape[1] :
        ].tolist()
        expected.append(" ".join(WORDS[token] for token in new if token > 1) if new[-1] == 1 else "")
    found = textexp.PromptedRewriter(tmp_path, "{level} {text}")(TEXTS[:12], "ok")
    assert any(expected) and all(a == b for a, b in zip(found, expected, strict=True) if b)
