"""Turns a BERT checkpoint into a fused, 8-bit ONNX graph that reads one text at a time.

Publishers reliably ship safetensors, while their ONNX exports are often missing, unquantised or unfused. The operators
are described in onnxruntime's docs/ContribOperators.md.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

Array = NDArray[Any]
_FUSED = "com.microsoft"


def convert(config_file: Path, weights_file: Path) -> bytes:
    """A graph from `ids` and `type_ids`, each of shape (1, tokens), to a classifier's logits or the mean state."""
    settings = json.loads(config_file.read_text(encoding="utf-8"))
    if (settings.get("model_type"), settings.get("hidden_act")) != ("bert", "gelu"):
        raise ValueError("only BERT models with GELU activation can run locally")
    weights = {name.removeprefix("bert."): value.astype(np.float32) for name, value in load_file(weights_file).items()}
    graph = _Graph(weights, heads=settings["num_attention_heads"], epsilon=settings["layer_norm_eps"])
    state = graph.embeddings()
    for number in range(settings["num_hidden_layers"]):
        state = graph.layer(state, f"encoder.layer.{number}")
    if "classifier.weight" in weights:
        return graph.serialise(graph.classifier(state))
    return graph.serialise(graph.add("ReduceMean", state, axes=[1], keepdims=0))


def _quantise(rows: Array, largest: int) -> tuple[Array, Array]:
    """Each row as 8-bit integers, and the scale that restores it."""
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-12) / largest
    return np.rint(rows / scales[:, None]).astype(np.int8), scales.astype(np.float32)


class _Graph:
    # Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which weights of 7 bits cannot overflow.
    LARGEST_WEIGHT = 63

    def __init__(self, weights: dict[str, Array], *, heads: int, epsilon: float) -> None:
        self.weights, self.heads, self.epsilon = weights, heads, epsilon
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Append a node, whose inputs are constants or the names of earlier outputs, and name its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"output{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def embeddings(self) -> str:
        table, scales = _quantise(self.weights["embeddings.word_embeddings.weight"], 127)
        rows = self.add("Cast", self.add("Gather", table, "ids"), to=TensorProto.FLOAT)
        words = self.add("Mul", rows, self.add("Gather", scales[:, None], "ids"))
        types = self.add("Gather", self.weights["embeddings.token_type_embeddings.weight"], "type_ids")
        places = self.add("Range", np.array(0, np.int64), self.add("Size", "ids"), np.array(1, np.int64))
        positions = self.add("Gather", self.weights["embeddings.position_embeddings.weight"], places)
        return self._normalise(self.add("Add", words, positions), types, "embeddings")

    def layer(self, state: str, name: str) -> str:
        attended = self._attend(state, f"{name}.attention.self")
        output = f"{name}.attention.output"
        state = self._normalise(self._dense(attended, f"{output}.dense"), state, output)
        inner = self.add("Gelu", self._dense(state, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._normalise(self._dense(inner, f"{name}.output.dense"), state, f"{name}.output")

    def classifier(self, state: str) -> str:
        first = self.add("Gather", state, np.array(0, np.int64), axis=1)
        pooled = self.add("Tanh", self.add("Gemm", first, *self._parameters("pooler.dense"), transB=1))
        return self.add("Gemm", pooled, *self._parameters("classifier"), transB=1)

    def serialise(self, output: str) -> bytes:
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in ("ids", "type_ids")]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "bert", inputs, outputs, self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())

    def _attend(self, state: str, name: str) -> str:
        parts = [self._parameters(f"{name}.{part}") for part in ("query", "key", "value")]
        weight, bias = (np.concatenate(column) for column in zip(*parts, strict=True))
        matrix, scales = _quantise(weight, self.LARGEST_WEIGHT)
        integers, scale, zero = (f"{name}.{part}" for part in ("integers", "scale", "zero"))
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [state], [integers, scale, zero]))
        inputs = (integers, matrix.T, bias, scale, scales, "", zero)
        return self.add("QAttention", *inputs, domain=_FUSED, num_heads=self.heads)

    def _dense(self, state: str, name: str) -> str:
        weight, bias = self._parameters(name)
        matrix, scales = _quantise(weight, self.LARGEST_WEIGHT)
        return self.add("DynamicQuantizeMatMul", state, matrix.T, scales, "", bias, domain=_FUSED)

    def _normalise(self, state: str, residual: str, name: str) -> str:
        parameters = self._parameters(f"{name}.LayerNorm")
        return self.add("LayerNormalization", self.add("Add", state, residual), *parameters, epsilon=self.epsilon)

    def _parameters(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _constant(self, value: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name
