"""Schemathesis against a real server. AFFINEUR_TEST_EXAMPLES sets how many requests each route gets."""

import os
import subprocess
import sys
from pathlib import Path

from tests import support

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gets_a_5xx_or_an_undocumented_answer(bundle, tmp_path):
    with support.serving(bundle, scratch=tmp_path) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", str(server.base_url.join("/openapi.json"))]
        command += ["--checks", CHECKS, "--phases", "examples,fuzzing", "--seed", "0", "--suppress-health-check", "all"]
        command += ["--max-examples", os.environ.get("AFFINEUR_TEST_EXAMPLES", "10")]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout


def test_the_openapi_examples_work(server):
    document = server.get("/openapi.json").json()
    for route in ("/v1/classify", "/v1/uncertainty", "/v1/embed"):
        reference = document["paths"][route]["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        (example,) = document["components"]["schemas"][reference.rpartition("/")[2]]["examples"]
        assert server.post(route, json=example).status_code == 200
