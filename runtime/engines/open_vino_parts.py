"""A bundle's graph, cut into the parts that OpenVINO runs in turn and at their own precisions."""

from collections.abc import Mapping, Sequence

from protolens.runtime.engines import (
    CHOSEN_CROPS,
    LARGE_OUTPUTS,
    REGION_CUT,
    WHOLE,
    WHOLE_CROP,
    WHOLE_PHOTO_CUT,
)
from protolens.runtime.quiet_openvino import openvino

type Shape = Sequence[int]


class Parts:
    """For one image. The backbone takes one region a call, and the head all of them."""

    def __init__(self, model: openvino.Model) -> None:
        self._model, self.chooser, self.widener = model, None, None
        self.image: Shape = [
            1,
            *(side.get_length() for side in list(model.input().partial_shape)[1:]),
        ]
        regions, shape = 1, self.image
        into, self.cut = WHOLE_PHOTO_CUT
        if REGION_CUT[0] in _tensors(model):
            into, self.cut = REGION_CUT
            self.chooser = self._between({"image": self.image}, [CHOSEN_CROPS, "regions"])
            self.widener = self._between({"image": self.image}, [WHOLE_CROP])
            regions, shape = self.chooser.output(1).shape[1], self.widener.output().shape
        self.backbone = self._between({into: shape}, self.cut)
        shapes = ([regions, *list(output.shape)[1:]] for output in self.backbone.outputs)
        self.encoded: dict[str, Shape] = dict(zip(self.cut, shapes, strict=True))
        names = [output.any_name for output in model.outputs if "regions" not in output.names]
        self.usual = tuple(name for name in names if name not in LARGE_OUTPUTS or name == WHOLE)
        self.large = [name for name in names if name not in self.usual]
        # Far quicker to copy than the whole graph.
        self._model = self._between(self.encoded, names)

    def head(self, outputs: Sequence[str]) -> openvino.Model:
        return self._between(self.encoded, outputs)

    def _between(self, inputs: Mapping[str, Shape], outputs: Sequence[str]) -> openvino.Model:
        model = self._model.clone()
        tensors, parameters = _tensors(model), []
        for name, shape in inputs.items():
            parameters.append(openvino.opset13.parameter(list(shape), tensors[name].element_type))
            for reader in tensors[name].get_target_inputs():
                reader.replace_source_output(parameters[-1].output(0))
            tensors[name] = parameters[-1].output(0)
            tensors[name].set_names({name})
        part = openvino.Model([tensors[name] for name in outputs], parameters)
        part.reshape(dict(enumerate(map(list, inputs.values()))))
        part.validate_nodes_and_infer_types()
        return part


def _tensors(model: openvino.Model) -> dict[str, openvino.Output]:
    return {
        name: output
        for operation in model.get_ordered_ops()
        if operation.get_type_name() != "Result"
        for output in operation.outputs()
        for name in output.names
    }
