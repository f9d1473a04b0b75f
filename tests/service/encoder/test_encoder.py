"""Pretrained encoders: only those allowed, never silently another, and right."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from everlearn.service import encoder as module
from everlearn.service.encoder import DEFAULT_ALLOWED, EncoderError, Encoders
from servers import refused, skip_or_fail

NAME = DEFAULT_ALLOWED[0]


@pytest.fixture(scope="module")
def minilm():
    try:
        return Encoders([NAME]).open(NAME, None)
    except EncoderError as error:
        skip_or_fail(str(error))


@pytest.fixture
def folder(minilm, tmp_path):
    from huggingface_hub import hf_hub_download

    cached = Path(hf_hub_download(NAME, "config.json", revision=minilm.revision)).parent
    return shutil.copytree(cached, tmp_path / "encoder")


def test_vectors_match_an_independent_onnx_export(minilm):
    # From the graph published as Xenova/all-MiniLM-L6-v2.
    expected = [-0.034477, 0.031023, 0.006735, 0.026109]
    assert minilm.encode(["hello world"])[0, :4] == pytest.approx(expected, abs=1e-5)


def test_a_vector_does_not_depend_on_the_other_texts(minilm):
    texts = ["lost card", "", "word " * 20_000, "new card", "密码"]
    together = minilm.encode(texts)
    assert together.dtype == np.float32 and together.shape == (5, 384)
    assert np.allclose(together, np.vstack([minilm.encode([text]) for text in texts]), atol=1e-5)


def test_only_what_the_operator_lists_is_loaded(tmp_path):
    with pytest.raises(EncoderError, match="not allowed"):
        Encoders([NAME]).open(str(tmp_path), None)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setattr(module, "LIBRARIES", ("not_installed",))
    with pytest.raises(EncoderError, match=r"\.\[text\]"):
        Encoders([NAME]).open(NAME, None)


def test_a_folder_that_holds_no_model_is_told_what_it_needs(minilm, tmp_path):
    with pytest.raises(EncoderError, match=r"could not be loaded.*tokenizer\.json"):
        Encoders([str(tmp_path)]).open(str(tmp_path), None)


def test_a_folder_is_loaded_once_and_refused_when_it_has_changed(folder):
    name, encoders = str(folder), Encoders([str(folder)])
    first = encoders.open(name, None)
    assert encoders.open(name, first.revision) is first
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    with pytest.raises(EncoderError, match=f"taught with revision {first.revision}"):
        Encoders([name]).open(name, first.revision)


def test_the_default_encoder_has_one_revision_for_old_and_new_models(minilm):
    assert re.fullmatch("[0-9a-f]{40}", minilm.revision)


def test_a_revision_that_is_neither_cached_nor_current_is_refused(minilm):
    with pytest.raises(EncoderError, match=f"now at {minilm.revision}"):
        Encoders([NAME]).open(NAME, "0" * 40)


def test_a_model_knows_synonyms_and_restarts_without_the_hub(minilm, start_server):
    running = start_server()
    reply = running.model(None).request(
        "PUT", json={"task": "classification", "text": {"encoder": "someone/else"}}
    )
    refused(reply, 422, "not allowed")
    model = running.model(text={"encoder": NAME})
    taught = ["my car broke down", "the engine is noisy", "I feel ill", "my head hurts"]
    model.teach(taught, ["garage", "garage", "doctor", "doctor"], wait="settled")
    running.env["HF_HUB_OFFLINE"] = "1"
    running.restart()
    assert model.predict(["vehicle repair", "fever, nausea"]) == ["garage", "doctor"]
