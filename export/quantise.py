"""An int8 copy of the graph's backbone, as standard QDQ operators."""

import contextlib
import io
import logging
from pathlib import Path

import nncf
import onnx

from runtime.engines import BACKBONE_OUTPUTS
from runtime.images import Pixels

CALIBRATION_IMAGES = 64


def write_int8(source: Path, target: Path, pixels: list[Pixels]) -> None:
    model = onnx.load(source)
    is_transformer = any(node.op_type == "Softmax" for node in _backbone_nodes(model))
    head = {node.name for node in model.graph.node} - {node.name for node in _backbone_nodes(model)}
    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):
        quantised = nncf.quantize(
            model,
            nncf.Dataset([{"image": image[None]} for image in pixels]),
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            subset_size=len(pixels),
            ignored_scope=nncf.Scope(names=sorted(head), validate=False),
        )
    onnx.save(quantised, target)


def _backbone_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    needed, nodes = set(BACKBONE_OUTPUTS), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]
