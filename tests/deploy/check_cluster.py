"""The manifests against a real API server and its controllers. Pods stay Pending."""

import json
import os
import re

import pytest
import yaml

from tests.deploy.cluster import control_plane
from tests.deploy.tools import K8S, ROOT, kserve_pod, only, rendered
from tests.support import wait_until

STRICT = ("apply", "--validate=strict", "--warnings-as-errors")
READY = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
STATUS = {"status": {"phase": "Running", "conditions": [READY]}}
MAKE_READY = ("--subresource=status", "--patch", json.dumps(STATUS))
SERVING = ["base", *sorted(f"overlays/{each.name}" for each in (K8S / "overlays").iterdir())]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl(*STRICT, "-f", K8S / "namespace.yaml")
        cluster.kubectl(*STRICT, "-f", ROOT / "tests/deploy/operator-crds.yaml")
        cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")
        wait_until(lambda: cluster.get("serviceaccounts")["items"], 120)
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    kinds = "deployments,jobs,services,hpa,pdb,networkpolicies,servicemonitors,pods"
    started.kubectl("delete", kinds, "--all")
    wait_until(lambda: not started.get("pods,replicasets")["items"], 60)


def pods(cluster, count, selector=None):
    """The pods that carry these labels, once there are that many."""
    labels = ",".join(f"{key}={value}" for key, value in (selector or {}).items())
    wait_until(lambda: len(cluster.get("pods", "--selector", labels)["items"]) == count, 90)
    return cluster.get("pods", "--selector", labels)["items"]


def selects(selector, found):
    return selector and selector.items() <= found["metadata"]["labels"].items()


def own_kustomization(folder, tag, resource="base", component=None):
    """The one for serving or training in docs/deployment.md, with another tag."""
    page = (ROOT / "docs/deployment.md").read_text()
    serving, training = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    settings = training if resource.startswith("training") else serving
    settings["resources"] = [os.path.relpath(K8S / resource, folder)]
    settings["components"] = [os.path.relpath(K8S / component, folder)] if component else []
    settings["images"][0]["newTag"] = tag
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(settings))
    return folder


@pytest.mark.parametrize("folder", SERVING)
def test_serving_pods_are_created_and_selected(cluster, folder):
    cluster.kubectl(*STRICT, "-k", K8S / folder)
    objects = rendered(folder)
    # The Deployment names no count, so the second pod is the autoscaler's doing.
    pod = pods(cluster, only(objects, "HorizontalPodAutoscaler")["spec"]["minReplicas"])[0]
    service = only(objects, "Service")
    assert selects(service["spec"]["selector"], pod)
    assert selects(only(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"], pod)
    assert selects(only(objects, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"], pod)
    limits = pod["spec"]["containers"][0]["resources"]["limits"]
    assert ("nvidia.com/gpu" in limits) == selects({"accelerator": "gpu"}, pod) == ("gpu" in folder)
    if "monitoring" in folder:
        monitor = only(objects, "ServiceMonitor")["spec"]
        assert selects(monitor["selector"]["matchLabels"], service)
        assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_a_misspelt_field_and_a_root_pod_are_refused(cluster):
    text = yaml.safe_dump(only(rendered("base"), "Deployment"))
    misspelt = cluster.attempt(*STRICT, "-f-", input=text.replace("startupProbe", "startProbe"))
    assert "unknown field" in misspelt.stderr
    pod = yaml.safe_dump(only(rendered("training/volume"), "Pod"))
    root = cluster.attempt("create", "-f-", input=pod.replace("runAsUser: 10001", "runAsUser: 0"))
    assert "forbidden: violates PodSecurity" in root.stderr


def test_a_new_bundle_rolls_out_and_back(cluster, tmp_path):
    def tags():
        """Plays the kubelet, for which every image but `bad` gets ready."""
        found = []
        for pod in cluster.get("pods")["items"]:
            found.append(pod["spec"]["containers"][0]["image"].rpartition(":")[2])
            if found[-1] != "bad" and not pod["status"].get("conditions"):
                cluster.attempt("patch", "pod", pod["metadata"]["name"], *MAKE_READY)
        return sorted(found)

    for tag, settled in {"v1": ["v1"] * 2, "v2": ["v2"] * 2, "bad": ["bad", "v2", "v2"]}.items():
        cluster.kubectl(*STRICT, "-k", own_kustomization(tmp_path, tag))
        wait_until(lambda settled=settled: tags() == settled, 90)
    assert cluster.attempt("rollout", "status", "deployment", "--timeout=2s").returncode == 1
    assert tags() == ["bad", "v2", "v2"]
    cluster.kubectl("rollout", "undo", "deployment/protolens")
    wait_until(lambda: tags() == ["v2", "v2"], 90)


def test_a_lone_gpu_pod_is_not_evicted_and_rolls_out_on_its_own_gpu(cluster, tmp_path):
    cluster.kubectl(*STRICT, "-k", own_kustomization(tmp_path, "v1", "overlays/gpu"))
    name = pods(cluster, 1)[0]["metadata"]["name"]
    cluster.kubectl("patch", "pod", name, *MAKE_READY)
    wait_until(lambda: cluster.get("pdb", "protolens")["status"]["currentHealthy"] == 1)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    route = f"/api/v1/namespaces/protolens/pods/{name}/eviction"
    refused = cluster.attempt("create", "--raw", route, "-f-", input=json.dumps(eviction))
    assert "disruption budget" in refused.stderr

    def images():
        return [pod["spec"]["containers"][0]["image"][-2:] for pod in cluster.get("pods")["items"]]

    # Without a spare GPU, the new pod gets ready only after the old one has gone.
    cluster.kubectl(*STRICT, "-k", own_kustomization(tmp_path, "v2", "overlays/gpu"))
    wait_until(lambda: images() == ["v2"], 90)


def test_kserves_pod_is_accepted(cluster):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "birds"}, "spec": kserve_pod()}
    cluster.kubectl(*STRICT, "--dry-run=server", "-f-", input=json.dumps(pod))


@pytest.mark.parametrize("volume", ["volume", "shared-volume"])
def test_the_training_volume_is_accepted(cluster, volume):
    cluster.kubectl(*STRICT, "--dry-run=server", "-k", K8S / "training" / volume)


@pytest.mark.parametrize("component", [None, "components/training-gpu"])
def test_the_job_gets_its_pod(cluster, component, tmp_path):
    cluster.kubectl(*STRICT, "-k", own_kustomization(tmp_path, "train", "training/job", component))
    (pod,) = pods(cluster, 1)
    (train,) = pod["spec"]["initContainers"]
    assert ("nvidia.com/gpu" in train["resources"]["limits"]) == bool(component)
    settings = cluster.get("configmap", train["envFrom"][0]["configMapRef"]["name"])["data"]
    assert (settings["MODEL"], settings["DATA"]) == ("prototree", "/volume/data")
    assert not selects(only(rendered("base"), "Service")["spec"]["selector"], pod)


def test_the_nodes_of_a_job_can_name_the_first(cluster):
    cluster.kubectl(*STRICT, "-k", K8S / "training/multi-node")
    service = cluster.get("service", "protolens-train")["spec"]
    policy = cluster.get("networkpolicy", "protolens-train")["spec"]
    first, second = sorted(
        pods(cluster, 2, service["selector"]), key=lambda p: p["spec"]["hostname"]
    )
    (train,) = second["spec"]["initContainers"]
    address = f"{first['spec']['hostname']}.{first['spec']['subdomain']}"
    assert f"--master-addr {address} " in train["command"][-1]
    assert "--nnodes 2 " in train["command"][-1]
    assert "JOB_COMPLETION_INDEX" in [each["name"] for each in train["env"]]
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    assert selects(policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"], second)
