"""OpenVINO, the fast CPU engine: the backbone at the chosen precision, the head in float32."""

import threading
from collections.abc import Collection
from pathlib import Path

import numpy as np
import openvino
from openvino import opset13

from runtime.engines import BACKBONE_OUTPUTS, LARGE_OUTPUTS, Outputs
from runtime.host import has_bfloat16
from runtime.images import Pixels
from schemas.errors import UserError
from schemas.sidecar import EngineName, Precision


class OpenVinoEngine:
    name: EngineName = "openvino"
    batch_size = 1

    def __init__(self, graph: Path, precision: Precision, threads: int) -> None:
        if precision == "bfloat16" and not has_bfloat16():
            raise UserError("This CPU has no bfloat16 instructions.")
        self.precision = precision
        core = openvino.Core()
        model = core.read_model(graph)
        model.reshape([1, *(side.get_length() for side in list(model.input().partial_shape)[1:])])
        backbone, head = _split(model)
        # In an int8 graph the hint governs the operations that were left unquantised.
        rounded = "bf16" if precision != "float32" and has_bfloat16() else "f32"
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        self._backbone, self._head = (
            core.compile_model(part, "CPU", {**settings, "INFERENCE_PRECISION_HINT": hint})
            for part, hint in ((backbone, rounded), (head, "f32"))
        )
        self._outputs = [
            name
            for output in self._head.outputs
            for name in output.names
            if name not in LARGE_OUTPUTS
        ]
        self._local = threading.local()
        # OpenVINO's binding can deadlock if two threads make a process's first call together.
        self.run(np.zeros(list(self._backbone.input().shape), np.uint8))

    def run(self, pixels: Pixels, extras: Collection[str] = ()) -> Outputs:
        backbone, head = self._requests()
        backbone.infer([pixels], share_outputs=True)
        results = head.infer(share_outputs=True)
        return {name: results[name].copy() for name in (*self._outputs, *extras)}

    def _requests(self) -> tuple[openvino.InferRequest, openvino.InferRequest]:
        """This thread's pair, with the head reading the backbone's memory."""
        if not hasattr(self._local, "pair"):
            backbone, head = (
                self._backbone.create_infer_request(),
                self._head.create_infer_request(),
            )
            for index in range(len(BACKBONE_OUTPUTS)):
                head.set_input_tensor(index, backbone.get_output_tensor(index))
            self._local.pair = backbone, head
        return self._local.pair


def _split(model: openvino.Model) -> tuple[openvino.Model, openvino.Model]:
    tensors = {
        name: output
        for operation in model.get_ordered_ops()
        if operation.get_type_name() != "Result"
        for output in operation.outputs()
        for name in output.names
    }
    cuts = [tensors[name] for name in BACKBONE_OUTPUTS]
    backbone = openvino.Model(cuts, model.get_parameters()).clone()
    inputs = [opset13.parameter(cut.partial_shape, cut.element_type) for cut in cuts]
    for name, cut, parameter in zip(BACKBONE_OUTPUTS, cuts, inputs, strict=True):
        for reader in cut.get_target_inputs():
            reader.replace_source_output(parameter.output(0))
        parameter.output(0).set_names({name})
    return backbone, openvino.Model(model.get_results(), inputs)
