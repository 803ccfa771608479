"""An int8 copy of the backbone, as standard QDQ operators."""

import copy
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization

from protolens.export.rounding import InputStatistics, RoundedLayer, round_layer
from protolens.runtime.parallel import in_order

# Whole photos or regions.
CALIBRATION_INPUTS = 48


def quantised(backbone: onnx.ModelProto, inputs: list[np.ndarray]) -> onnx.ModelProto:
    """A transformer's linear layers, or else the convolutions. Attention stays as it is."""
    model, feeds = (
        copy.deepcopy(backbone),
        [{backbone.graph.input[0].name: x[None]} for x in inputs],
    )
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    linear = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in stored]
    if not linear:
        return _with_quantised_convolutions(model, feeds)
    statistics = _input_statistics(model, [node.input[0] for node in linear], feeds)
    added = {}
    for node in linear:
        weights = torch.tensor(numpy_helper.to_array(stored[node.input[1]]))
        layer = round_layer(weights, statistics[node.input[0]])
        added[node.output[0]] = _feed_rounded(model.graph, node, layer)
    nodes = [each for node in model.graph.node for each in (*added.get(node.output[0], ()), node)]
    used = {name for node in nodes for name in node.input}
    tensors = [tensor for tensor in model.graph.initializer if tensor.name in used]
    graph = helper.make_graph(nodes, "int8", model.graph.input, model.graph.output, tensors)
    model.graph.CopyFrom(graph)
    return model


def _input_statistics(
    model: onnx.ModelProto, names: list[str], feeds: list[dict[str, np.ndarray]]
) -> dict[str, InputStatistics]:
    names = list(dict.fromkeys(names))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    del model.graph.output[-len(names) :]
    statistics: dict[str, InputStatistics] = {}
    for outputs in in_order(lambda feed: session.run(names, feed), feeds):
        for name, values in zip(names, outputs, strict=True):
            if name not in statistics:
                statistics[name] = InputStatistics(values.shape[-1])
            statistics[name].add(torch.from_numpy(values).flatten(0, -2))
    return statistics


def _feed_rounded(
    graph: onnx.GraphProto, node: onnx.NodeProto, layer: RoundedLayer
) -> list[onnx.NodeProto]:
    """Point a MatMul at rounded inputs and weights, and return the nodes that make them."""
    constants = {
        "factors": (1 / layer.steps).numpy(),
        "one": np.array(1, np.float32),
        "zero": np.array(layer.zero, np.uint8),
        "weights": layer.weights.numpy(),
        "weight_steps": layer.weight_steps.numpy(),
    }

    def named(*parts: str) -> list[str]:
        return [f"{node.output[0]}.{part}" for part in parts]

    graph.initializer.extend(
        numpy_helper.from_array(values, *named(part)) for part, values in constants.items()
    )
    nodes = [
        helper.make_node("Mul", [node.input[0], *named("factors")], named("scaled")),
        helper.make_node("QuantizeLinear", named("scaled", "one", "zero"), named("bytes")),
        helper.make_node("DequantizeLinear", named("bytes", "one", "zero"), named("x")),
        helper.make_node("DequantizeLinear", named("weights", "weight_steps"), named("w"), axis=1),
    ]
    node.input[:] = named("x", "w")
    return nodes


def _with_quantised_convolutions(
    model: onnx.ModelProto, feeds: list[dict[str, np.ndarray]]
) -> onnx.ModelProto:
    batches = iter(feeds)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(batches, None)

    # It advises a pre-processing pass, which the exporter has already made.
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, source)
            quantization.quantize_static(
                source,
                target,
                Reader(),
                op_types_to_quantize=["Conv"],
                per_channel=True,
                # Seven-bit weights, since eight saturate on a CPU without VNNI.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                calibration_providers=["CPUExecutionProvider"],
                extra_options={
                    "OpTypesToExcludeOutputQuantization": ["Conv"],
                    "QuantizeBias": False,
                },
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)
