"""Against the models of KServe's SDK, which are generated from the same source as its CRDs."""

import json
import os
import subprocess

import pytest
import yaml

from tests.deploy.tools import K8S

pytestmark = pytest.mark.skipif(
    "KSERVE_PYTHON" not in os.environ, reason="needs a Python that has kserve"
)

_PROBLEMS = r"""
import json, re, sys
import kserve.models, kubernetes.client

def problems(value, kind, place=""):
    if inner := re.fullmatch(r"(?:list\[|dict[\[(]str, )(.*)[])]", kind, re.IGNORECASE):
        for key, each in value.items() if kind[0] in "dD" else enumerate(value):
            yield from problems(each, inner[1], f"{place}.{key}")
    elif model := getattr(kserve.models, kind, None) or getattr(kubernetes.client, kind, None):
        names = {key: name for name, key in model.attribute_map.items()}
        for key, each in value.items():
            if key not in names:
                yield f"{place}.{key} is unknown"
            else:
                yield from problems(each, model.openapi_types[names[key]], f"{place}.{key}")
    elif kind not in ("object", "ResourceQuantity", type(value).__name__):
        yield f"{place} is no {kind}"

print(json.dumps([list(problems(value, kind)) for value, kind in json.load(sys.stdin)]))
"""


def test_each_field_is_known_and_of_its_type():
    runtime = (K8S / "kserve/serving-runtime.yaml").read_text()
    service = (K8S / "kserve/inference-service.yaml").read_text()
    cases = [
        (runtime, "V1alpha1ServingRuntime"),
        (service, "V1beta1InferenceService"),
        (runtime.replace("periodSeconds: 2", "periodSeconds: soon"), "V1alpha1ServingRuntime"),
        (service.replace("storageUri", "storageURI"), "V1beta1InferenceService"),
    ]
    given = json.dumps([(yaml.safe_load(text), kind) for text, kind in cases])
    command = [os.environ["KSERVE_PYTHON"], "-c", _PROBLEMS]
    output = subprocess.check_output(command, input=given, text=True, timeout=120)
    assert json.loads(output.splitlines()[-1]) == [
        [],
        [],
        [".spec.containers.0.startupProbe.periodSeconds is no int"],
        [".spec.predictor.model.storageURI is unknown"],
    ]
