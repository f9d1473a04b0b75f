"""Builds the ONNX graph of a BERT encoder that is published as weights alone."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from everlearn.learning.batch import Array

FUSED = "com.microsoft"  # onnxruntime's operators for whole transformer steps


def bert_graph(config: dict[str, Any], weights_file: Path) -> bytes:
    """A model from `input_ids` (rows, tokens), unpadded, to states (rows, tokens, width)."""
    design = tuple(map(config.get, ("model_type", "hidden_act", "position_embedding_type")))
    if design not in {("bert", "gelu", "absolute"), ("bert", "gelu", None)}:
        raise ValueError("only plain BERT runs from its weights; export others to ONNX")
    weights = load_file(weights_file)
    if "embeddings.word_embeddings.weight" not in weights:
        raise ValueError(f"{weights_file.name} is not a bare BertModel; export it to ONNX")
    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def apply(operator: str, *inputs: str | Array, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                tensor = numpy_helper.from_array(value.astype(np.float32), f"c{len(constants)}")
                constants.append(tensor)
                value = tensor.name
            names.append(value)
        output = f"n{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def pair(prefix: str) -> tuple[Array, Array]:
        return weights[f"{prefix}.weight"].T, weights[f"{prefix}.bias"]

    def project_back(inner: str, residual: str, prefix: str) -> str:
        """A dense layer, then the residual connection and layer normalisation."""
        matrix, bias = pair(f"{prefix}.dense")
        inputs = apply("MatMul", inner, matrix), residual, *pair(f"{prefix}.LayerNorm"), bias
        return apply("SkipLayerNormalization", *inputs, **normalising)

    normalising = {"domain": FUSED, "epsilon": config["layer_norm_eps"]}
    words, positions, segments = (
        weights[f"embeddings.{kind}_embeddings.weight"]
        for kind in ("word", "position", "token_type")
    )
    tables = words, positions + segments[0], "", *pair("embeddings.LayerNorm")
    ids = apply("Cast", "input_ids", to=TensorProto.INT32)
    states = apply("EmbedLayerNormalization", ids, "", *tables, **normalising)
    nodes[-1].output.append("mask")  # the operator insists on it, though nothing is padded
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        parts = [pair(f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        packed = map(np.hstack, zip(*parts, strict=True))
        heads = config["num_attention_heads"]
        attended = apply("Attention", states, *packed, domain=FUSED, num_heads=heads)
        states = project_back(attended, states, f"{layer}.attention.output")
        matrix, bias = pair(f"{layer}.intermediate.dense")
        widened = apply("BiasGelu", apply("MatMul", states, matrix), bias, domain=FUSED)
        states = project_back(widened, states, f"{layer}.output")

    graph = helper.make_graph(
        nodes,
        "bert",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["rows", "tokens"])],
        [helper.make_tensor_value_info(states, TensorProto.FLOAT, None)],
        constants,
    )
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()
