"""What keeps the deployment files in step with the code, with nothing but Python."""

import re
import tomllib

import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from protolens.service import metrics
from tests.deploy.tools import K8S, ROOT, alert_rules

ALERTS = [
    rule["alert"] for each in alert_rules()["groups"] for rule in each["rules"] if "alert" in rule
]
PAGE = ROOT / "docs/monitoring.md"
# Read at each scrape, not kept between them.
READINGS = {"protolens_workers", "protolens_resident_memory_bytes"}


def exported():
    kept = [each for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)]
    return READINGS | {family.name for each in kept for family in each.describe()}


def named_in(file):
    names = re.findall(r"(?<![:\w])protolens_\w+", file.read_text())
    return {re.sub(r"_(total|bucket|sum|count)$", "", name) for name in names}


@pytest.mark.parametrize("name", ["alerts.yaml", "dashboard.json"])
def test_queries_use_metrics_that_exist(name):
    used = named_in(K8S / "components/monitoring" / name)
    assert used
    assert used <= exported()


def test_the_manual_lists_every_metric():
    assert named_in(PAGE) == exported()


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_has_a_case_and_advice(alert):
    assert alert in (ROOT / "tests/deploy/alert-cases.yaml").read_text()
    assert f"`{alert}`" in PAGE.read_text()


def test_every_package_reaches_the_image_and_the_bento():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = set(project["tool"]["setuptools"]["package-dir"].values())
    kept = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    packed = yaml.safe_load((ROOT / "bentofile.yaml").read_text())["include"]
    assert folders <= set(kept) & {each.strip("/") for each in packed}
