"""ONNX Runtime in float32: the reference on a CPU, and the engine for CUDA."""

from collections.abc import Collection
from pathlib import Path

import onnxruntime

from protolens.runtime.engines import LARGE_OUTPUTS, Outputs
from protolens.runtime.images import Pixels
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import EngineName, Precision

_CUDA = "CUDAExecutionProvider"


class OnnxRuntimeEngine:
    precision: Precision = "float32"

    def __init__(self, graph: Path, cuda: bool = False) -> None:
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
            onnxruntime.preload_dlls()
            # TF32, its default, would round similarities to ten bits.
            providers.insert(0, (_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
        self._session = onnxruntime.InferenceSession(graph, options, providers=providers)
        self._session.disable_fallback()
        if cuda and _CUDA not in self._session.get_providers():
            raise UserError(
                "CUDA did not load. It needs an NVIDIA GPU, its driver, and the `cuda` extra."
            )
        outputs = self._session.get_outputs()
        self._outputs = [output.name for output in outputs if output.name not in LARGE_OUTPUTS]

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        names = [*self._outputs, *extras]
        return dict(zip(names, self._session.run(names, {"image": pixels}), strict=True))
