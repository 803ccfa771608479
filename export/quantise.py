"""An int8 copy of the graph's backbone, as standard QDQ operators."""

import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization

from protolens.export.rounding import InputStatistics, RoundedLayer, round_layer
from protolens.runtime.engines import BACKBONE_OUTPUTS
from protolens.runtime.images import Pixels
from protolens.runtime.parallel import in_order

CALIBRATION_IMAGES = 64


def write_int8(source: Path, target: Path, pixels: list[Pixels]) -> None:
    """A transformer's linear layers, or else the convolutions. Attention stays as it is."""
    model = onnx.load(source)
    backbone = _backbone_nodes(model)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    linear = [node for node in backbone if node.op_type == "MatMul" and node.input[1] in stored]
    if not linear:
        _quantise_convolutions(source, target, pixels, backbone)
        return
    statistics = _input_statistics(model, [node.input[0] for node in linear], pixels)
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
    onnx.save(model, target)


def _backbone_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    needed, nodes = set(BACKBONE_OUTPUTS), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _input_statistics(
    model: onnx.ModelProto, names: list[str], pixels: list[Pixels]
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
    for outputs in in_order(lambda image: session.run(names, {"image": image[None]}), pixels):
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


def _quantise_convolutions(
    source: Path, target: Path, pixels: list[Pixels], backbone: list[onnx.NodeProto]
) -> None:
    batches = ({"image": image[None]} for image in pixels)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Pixels] | None:
            return next(batches, None)

    # It advises a pre-processing pass, which the exporter has already made.
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            source,
            target,
            Reader(),
            op_types_to_quantize=["Conv"],
            nodes_to_quantize=[node.name for node in backbone if node.op_type == "Conv"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibration_providers=["CPUExecutionProvider"],
            extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False},
        )
    finally:
        logging.disable(logging.NOTSET)
