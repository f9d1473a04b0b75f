"""A tiny encoder that sentence-transformers saved, in variants, with that library's vectors.

Run this file where sentence-transformers is installed to record the vectors again.
"""

import json
import shutil
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures" / "encoder"
TEXTS = ["", "Lost my CARD", "a new card " * 30]  # the last has 272 tokens

POOLING, TRANSFORMER = "1_Pooling/config.json", "sentence_bert_config.json"
MODEL, TOKENIZER = "config_sentence_transformers.json", "tokenizer_config.json"
PROMPT = {MODEL: {"prompts": {"ask": "ask: "}, "default_prompt_name": "ask"}}


def modules(*later):
    """modules.json as older releases spell it, from the later modules' folders."""
    paths = ["", "1_Pooling", *later]
    kinds = [path[2:] or "Transformer" for path in paths]
    return [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate(zip(paths, kinds, strict=True))
    ]


def flags(*modes):
    chosen = {f"pooling_mode_{mode}": True for mode in modes}
    return {POOLING: {"pooling_mode": None, "pooling_mode_cls_token": False} | chosen}


EVERY_MODE = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
VARIANTS = {
    "as saved": {},
    "first token": {POOLING: {"pooling_mode": "cls"}},
    "every pooling": {POOLING: {"pooling_mode": EVERY_MODE}},
    "pooling flags": flags("lasttoken", "max_tokens", "mean_tokens"),
    "first token flag": flags("cls_token"),
    "max_seq_length": flags("mean_tokens") | {TRANSFORMER: {"max_seq_length": 6}},
    "model_max_length": {TOKENIZER: {"model_max_length": 6}},
    "no stated length": {TOKENIZER: {"model_max_length": int(1e30)}},
    "lower case": {TRANSFORMER: {"do_lower_case": True}},
    "prompt": flags("mean_tokens") | PROMPT,
    "prompt that is no default": {MODEL: {"prompts": {"query": "ask: "}}},
    "prompt not pooled": PROMPT | {POOLING: {"pooling_mode": EVERY_MODE, "include_prompt": False}},
    "layers": flags("mean_tokens") | {"modules.json": modules("2_Dense", "3_Normalize", "4_Dense")},
    "truncate_dim": {MODEL: {"truncate_dim": 3}},
}


def edit(folder, changes):
    """Merges into each JSON object, or replaces a list. None deletes a key or a file."""
    for file, change in changes.items():
        path = folder / file
        if change is None:
            path.unlink()
            continue
        if isinstance(change, dict):
            merged = json.loads(path.read_text()) | change
            change = {key: value for key, value in merged.items() if change.get(key, 0) is not None}
        path.write_text(json.dumps(change))
    return folder


def build(folder, changes):
    return edit(shutil.copytree(FIXTURES / "saved", folder), changes)


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    from sentence_transformers import SentenceTransformer

    lines = []
    for name, changes in VARIANTS.items():
        with TemporaryDirectory() as scratch:
            model = SentenceTransformer(str(build(Path(scratch, "encoder"), changes)))
            vectors = model.encode(TEXTS, normalize_embeddings=True).astype(float).round(7)
        lines.append(f"{json.dumps(name)}: {json.dumps(vectors.tolist())}")
    (FIXTURES / "reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
