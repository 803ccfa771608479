"""The network as one ONNX file of standard operators.

Its parts are exported apart and then joined, so that an engine can cut the graph at the joints.
"""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import onnx
import torch
from onnx import compose, helper
from onnxscript import optimizer
from torch import Tensor, nn

from protolens.runtime.engines import CHOSEN_CROPS, REGION_CUT, WHOLE_CROP, WHOLE_PHOTO_CUT
from protolens.schemas.errors import UserError
from protolens.training.models.network import Network

OPSET = 20
# A file of protocol buffers holds under 2 GiB. Larger weights go into a second file beside it.
LARGEST_FILE = 2**31 - 2**24

type Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Graph:
    chooser: onnx.ModelProto | None
    backbone: onnx.ModelProto
    head: onnx.ModelProto

    @classmethod
    def of(cls, network: Network) -> Self:
        size, backbone, chooser = network.sight.size, network.backbone, network.chooser
        image = torch.zeros(2, size, size, 3, dtype=torch.uint8)
        if chooser is None:
            into, cut = WHOLE_PHOTO_CUT

            def encode(image: Tensor) -> Tensors:
                return dict(zip(cut, backbone(image), strict=True))

            def read(*encoded: Tensor) -> Tensors:
                outputs = network.read_whole_photo(*encoded)
                return {name: values for name, values in outputs.items() if name not in cut}

            head = exported(network.head, read, encode(image))
            return cls(None, exported(backbone, encode, {into: image}), head)

        (into, (encoded,)), count = REGION_CUT, chooser.windows.count + 1

        def choose(image: Tensor) -> Tensors:
            corners, chosen, whole = chooser.crops(image)
            crops = torch.cat([chosen, whole[:, None]], 1).flatten(0, 1)
            return {"regions": corners, CHOSEN_CROPS: chosen, WHOLE_CROP: whole, into: crops}

        def encode_each(crops: Tensor) -> Tensors:
            return {encoded: backbone.each_alone(crops[:, None])[:, 0]}

        def read_regions(features: Tensor) -> Tensors:
            return network.read_regions(features.reshape(-1, count, features.shape[1]))

        crops = choose(image)[into]
        return cls(
            exported(chooser, choose, {"image": image}),
            exported(backbone, encode_each, {into: crops}),
            exported(network.head, read_regions, encode_each(crops), count),
        )

    def write(self, path: Path) -> None:
        parts = {name: part for name, part in vars(self).items() if part is not None}
        graphs = [
            compose.add_prefix_graph(
                part.graph, f"{name}/", rename_inputs=False, rename_outputs=False
            )
            for name, part in parts.items()
        ]
        joints = (CHOSEN_CROPS, WHOLE_CROP, REGION_CUT[0], *REGION_CUT[1])
        outputs = [
            each for graph in graphs[::-1] for each in graph.output if each.name not in joints
        ]
        for each in (*graphs[0].input, *outputs):
            each.type.tensor_type.shape.dim[0].dim_param = "batch"
        nodes = [node for graph in graphs for node in graph.node]
        weights = [tensor for graph in graphs for tensor in graph.initializer]
        whole = helper.make_graph(nodes, "protolens", graphs[0].input, outputs, weights)
        versions = {"opset_imports": self.head.opset_import, "ir_version": self.head.ir_version}
        save_without_notes(helper.make_model(whole, **versions), path)


class _Part(nn.Module):
    def __init__(self, owner: nn.Module, compute: Callable[..., Tensors]) -> None:
        super().__init__()
        self.owner, self._compute = owner, compute

    def forward(self, *inputs: Tensor) -> Tensors:
        return self._compute(*inputs)


def exported(
    owner: nn.Module, compute: Callable[..., Tensors], inputs: Tensors, rows: int = 1
) -> onnx.ModelProto:
    """`compute` uses `owner`'s weights, on inputs whose length is any multiple of `rows`."""
    part, examples = _Part(owner, compute).eval(), tuple(inputs.values())
    length = torch.export.Dim("batch") if rows == 1 else torch.export.Dim("batch") * rows
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                part,
                examples,
                input_names=list(inputs),
                output_names=list(part(*examples)),
                dynamic_shapes=(tuple({0: length} for _ in inputs),),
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
    return model


def fits_one_file(model: onnx.ModelProto) -> bool:
    return sum(len(tensor.raw_data) for tensor in model.graph.initializer) < LARGEST_FILE


def save_without_notes(model: onnx.ModelProto, path: Path) -> None:
    """The exporter notes each node's source lines, with paths of this machine."""
    graph = model.graph
    values = *graph.value_info, *graph.input, *graph.output, *graph.initializer
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    apart = not fits_one_file(model)
    onnx.save(model, path, save_as_external_data=apart, location=f"{path.name}.data")
