"""Tiny text transformers of the library's own classes, with random weights."""

from functools import cache

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

WORDS = ["the", "room", "was", "not", "fine", "awful", "view", "very"]
SETTINGS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SETTINGS |= {"max_position_embeddings": 32, "id2label": {0: "bad", 1: "good"}}


@cache
def make_text_model(family="bert", head="ForSequenceClassification"):
    """Return a module with its tokenizer. Only BERT's has whole words."""
    torch.manual_seed(0)
    if family == "bert":
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", "!", ",", *WORDS]
    else:
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    name = {"bert": "Bert", "roberta": "Roberta", "gpt2": "GPT2"}[family]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    merges = {} if family == "bert" else {"merges": []}
    tokenizer = getattr(transformers, f"{name}Tokenizer")(vocab=vocabulary, **merges)
    config = getattr(transformers, f"{name}Config")(
        vocab_size=len(tokenizer), intermediate_size=16, initializer_range=0.3, **SETTINGS
    )
    return getattr(transformers, name + head)(config).eval(), tokenizer
