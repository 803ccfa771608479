"""ONNX Runtime in float32: the reference on a CPU, and the engine for CUDA."""

import sys
from collections.abc import Collection
from contextlib import redirect_stdout
from pathlib import Path

import onnxruntime

from protolens.runtime.engines import LARGE_OUTPUTS, Outputs
from protolens.runtime.images import Pixels
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import EngineName, Precision

_CUDA = "CUDAExecutionProvider"


class OnnxRuntimeEngine:
    precision: Precision = "float32"

    def __init__(self, graph: Path, cuda: bool = False, gpu: int = 0) -> None:
        self.name: EngineName = "cuda" if cuda else "onnxruntime"
        self.batch_size = 8 if cuda else 1
        options = onnxruntime.SessionOptions()
        # Its own pool ignores quotas and spins; callers bring one thread for each core instead.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        providers: list[object] = ["CPUExecutionProvider"]
        if cuda:
            if _CUDA not in onnxruntime.get_available_providers():
                raise UserError("CUDA needs the onnxruntime-gpu package, which is not installed.")
            # It prints its remarks, and standard output is for results.
            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
            # TF32, its default, would round similarities to ten bits.
            settings = {"device_id": gpu, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
            providers.insert(0, (_CUDA, settings))
        # Its own fallback prints too, and would load the graph on the CPU for nothing.
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=providers, enable_fallback=False
        )
        if cuda and _CUDA not in self._session.get_providers():
            raise UserError(
                "CUDA did not load. It needs an NVIDIA GPU, its driver, and the `cuda` extra."
            )
        outputs = self._session.get_outputs()
        self._outputs = [output.name for output in outputs if output.name not in LARGE_OUTPUTS]

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        names = [*self._outputs, *extras]
        return dict(zip(names, self._session.run(names, {"image": pixels}), strict=True))
