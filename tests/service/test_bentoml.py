"""What we rely on in BentoML, and in the libraries that it runs, beyond their documented API.

A failure here after an upgrade names the assumption that no longer holds. Three more are pinned by
their effects: SIGHUP through circus in test_reload.py, uvicorn's protocol class in
test_operation.py, and BENTOML_CONTAINERIZED in test_metrics.py.
"""

import inspect

import bentoml
import psutil
import pytest

from protolens.service.connections import Connection


def test_a_service_can_have_its_own_class_and_application():
    assert "service_class" in inspect.getsource(bentoml.service)
    assert list(inspect.signature(bentoml.Service.to_asgi).parameters) == ["self", "is_main"]


@pytest.mark.parametrize("path", ["/livez", "/readyz", "/healthz"])
def test_its_router_answers_the_probes_without_its_middleware(server, path):
    response = server.client.get(path)
    assert response.status_code == 200
    assert not [name for name in response.headers if "bentoml" in name]


def test_none_of_its_other_routes_or_metrics_is_served(server):
    assert server.client.get("/schema.json").json()["error"]["code"] == "not_found"
    assert "bentoml" not in server.client.get("/metrics").text


def test_workers_share_a_metrics_folder_in_the_servers_own_home(server):
    [worker] = psutil.Process(server.process.pid).children()
    variables = worker.environ()
    assert variables["PROMETHEUS_MULTIPROC_DIR"].startswith(variables["BENTOML_HOME"])
    assert "protolens-serve-" in variables["BENTOML_HOME"]


def test_each_method_that_a_connection_extends_is_still_uvicorns():
    ours = [name for name in vars(Connection) if name[0] != "_" and name != "settings"]
    assert len(ours) > 5
    assert [name for name in ours if not hasattr(Connection.__base__, name)] == []
