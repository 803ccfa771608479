"""OpenVINO, the fast CPU engine: the backbone at the chosen precision, the head in float32."""

import threading
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path

import numpy as np
import openvino
from openvino import opset13

from protolens.runtime.engines import BACKBONE_OUTPUTS, LARGE_OUTPUTS, Outputs
from protolens.runtime.host import has_bfloat16
from protolens.runtime.images import Pixels
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import EngineName, Precision

# More cores than this do not speed one image up.
_MOST_CORES_FOR_ONE = 8


class OpenVinoEngine:
    name: EngineName = "openvino"
    batch_size = 1

    def __init__(self, graph: Path, precision: Precision, threads: int) -> None:
        if precision == "bfloat16" and not has_bfloat16():
            raise UserError("This CPU has no bfloat16 instructions.")
        self.precision, self._threads = precision, threads
        self._core = openvino.Core()
        model = self._core.read_model(graph)
        model.reshape([1, *(side.get_length() for side in list(model.input().partial_shape)[1:])])
        self._backbone_graph, head = _split(model)
        # In an int8 graph the hint governs the operations that were left unquantised.
        self._rounded = "bf16" if precision != "float32" and has_bfloat16() else "f32"
        self._backbone = self._compile(self._backbone_graph, self._rounded, threads, threads)
        small = [each for each in head.get_results() if _names(each).isdisjoint(LARGE_OUTPUTS)]
        self._outputs = [name for each in small for name in _names(each)]
        lean = openvino.Model(small, head.get_parameters())
        self._lean_head = self._compile(lean, "f32", threads, threads)
        self._whole_head = cache(partial(self._compile, head, "f32", threads, threads))
        self._wide_backbone: openvino.CompiledModel | None = None
        self._widening = threading.Lock()
        self._local = threading.local()
        # OpenVINO's binding can deadlock if two threads make a process's first call together.
        self.run(np.zeros(list(self._backbone.input().shape), np.uint8))

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        if alone and self._threads > 1 and self._widening.acquire(blocking=False):
            # Once, and beside the work: compiling would add a second to every start.
            threading.Thread(target=self.widen, args=(pixels,)).start()
        backbone = self._request((alone and self._wide_backbone) or self._backbone)
        head = self._request(self._whole_head() if extras else self._lean_head)
        backbone.infer([pixels], share_outputs=True)
        for index, tensor in enumerate(backbone.output_tensors):
            head.set_input_tensor(index, tensor)
        results = head.infer(share_outputs=True)
        return {name: results[name].copy() for name in (*self._outputs, *extras)}

    def widen(self, pixels: Pixels) -> bool:
        """Give a lone image all cores from now on, if that changes no bit of this one's outputs."""
        cores = min(self._threads, _MOST_CORES_FOR_ONE)
        wide = self._compile(self._backbone_graph, self._rounded, 1, cores)
        found, expected = (
            each.create_infer_request().infer([pixels]).values() for each in (wide, self._backbone)
        )
        if same := all(map(np.array_equal, found, expected, strict=True)):
            self._wide_backbone = wide
        return same

    def _compile(
        self, graph: openvino.Model, hint: str, streams: int, threads: int
    ) -> openvino.CompiledModel:
        settings = {
            "INFERENCE_PRECISION_HINT": hint,
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        return self._core.compile_model(graph, "CPU", settings)

    def _request(self, model: openvino.CompiledModel) -> openvino.InferRequest:
        """This thread's own."""
        requests = vars(self._local).setdefault("requests", {})
        if model not in requests:
            requests[model] = model.create_infer_request()
        return requests[model]


def _names(result: openvino.Node) -> set[str]:
    return set(result.output(0).names)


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
