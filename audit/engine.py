"""A torch module on OpenVINO, for passes that need no gradient."""

import logging
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from protolens.runtime.engines.choice import cpu_settings
from protolens.runtime.host import usable_cpus
from protolens.schemas.sidecar import Precision

# How far the engine's output may lie from torch's float32, as a share of its length.
_TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1}


def compiled(module: nn.Module, example: Tensor, half: bool) -> Callable[[Tensor], Tensor] | None:
    """`module` for any number of inputs like `example` [1, ...], or None if torch must do."""
    offered = [precision for engine, precision in cpu_settings() if engine == "openvino"]
    if not offered:
        return None
    precision: Precision = "bfloat16" if half and "bfloat16" in offered else "float32"
    try:
        run = _compile_module(module, example, precision)
        found, expected = run(example), module(example)
        if (found - expected).norm() <= _TOLERANCE[precision] * expected.norm():
            return run
        cause = "its features differ from torch's"
    except Exception as error:  # The exporter's and the engine's errors share no narrower type.
        cause = repr(error.__cause__ or error)[:200]
    logging.getLogger("protolens").warning("Using torch and not OpenVINO: %s", cause)
    return None


def _compile_module(
    module: nn.Module, example: Tensor, precision: Precision
) -> Callable[[Tensor], Tensor]:
    from protolens.runtime.engines.open_vino import _compile
    from protolens.runtime.quiet_openvino import openvino

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(module.eval(), (example,), verbose=False)
    assert program is not None
    core, cores = openvino.Core(), usable_cpus()
    graph = core.read_model(program.model_proto.SerializeToString())
    model = _compile(core, graph, "bf16" if precision == "bfloat16" else "f32", cores, cores)
    queue = openvino.AsyncInferQueue(model, cores)
    queue.set_callback(lambda request, row: np.copyto(row, request.get_output_tensor().data[0]))

    def run(inputs: Tensor) -> Tensor:
        """One input for each core at a time."""
        results = np.empty((len(inputs), *list(model.output().shape)[1:]), np.float32)
        for each, row in zip(inputs.contiguous().numpy(), results, strict=True):
            queue.start_async([each[None]], row)
        queue.wait_all()
        return torch.from_numpy(results)

    return run
