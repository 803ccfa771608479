import subprocess
import sys
from pathlib import Path

import schemathesis

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_schemathesis_finds_no_fault(server, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    options = ["--checks", CHECKS, "--max-examples", "15", "--seed", "1"]
    result = subprocess.run(
        [*command, *options, "--phases", "coverage,fuzzing"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stdout


def test_full_replies_match_the_openapi_file(server, photo, kind):
    operation = schemathesis.openapi.from_url(f"{server.url}/openapi.json")["/predict"]["POST"]
    query = {"model": kind, "heatmaps": True, "contrast": "Bosk"}
    response = server.client.post("/predict", params=query, content=photo.read_bytes())
    assert response.status_code == 200
    assert operation.is_valid_response(response)
