"""The network as an ONNX file of standard operators."""

import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from protolens.schemas.errors import UserError
from protolens.training.features.backbone import average_window
from protolens.training.models.network import Network

OPSET = 20


class _Exported(nn.Module):
    """Also returns the backbone's cells, where an engine cuts the graph into its two precisions."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        features, pooled = self.network.backbone(image)
        cells = average_window(features, self.network.backbone.grid)
        return {**self.network.read(cells, pooled), "features": features}


def write_graph(network: Network, path: Path) -> None:
    module, size = _Exported(network).eval(), network.backbone.size
    example = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (example,),
                input_names=["image"],
                output_names=list(module(example)),
                dynamic_shapes={"image": {0: "batch"}},
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"torch cannot export this backbone to ONNX: {error.__cause__}") from error
    assert program is not None
    # The exporter's own folding stops at small tensors, and would leave products of weights.
    optimizer.optimize(program.model, input_size_limit=2**26, output_size_limit=2**26)
    model = program.model_proto
    if foreign := {node.domain for node in model.graph.node} - {""}:
        raise UserError(f"This backbone needs operators outside standard ONNX: {sorted(foreign)}.")
    save_without_notes(model, path)


def save_without_notes(model: onnx.ModelProto, path: Path) -> None:
    """The exporter notes each node's source lines, with paths of this machine."""
    graph = model.graph
    values = *graph.value_info, *graph.input, *graph.output, *graph.initializer
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, path)
