import shutil

import yaml

from tests.deploy.tools import ROOT, alert_rules, run

CASES = ROOT / "tests/deploy/alert-cases.yaml"


def test_each_alert_fires_when_it_should_and_not_otherwise(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(alert_rules()))
    run("promtool", "check", "rules", "--lint-fatal", "rules.yaml", cwd=tmp_path)
    run("promtool", "test", "rules", shutil.copy(CASES, tmp_path), cwd=tmp_path)
