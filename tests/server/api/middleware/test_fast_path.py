"""/v1/classify skips the router, and nothing else."""

import pytest
from fastapi import Depends, FastAPI, HTTPException, Response
from fastapi.testclient import TestClient
from starlette.middleware.cors import CORSMiddleware

from affineur.api.middleware.fast_path import FastPathMiddleware
from affineur.api.routes import classify
from tests import queues

ONE = {"texts": ["Mon colis est perdu"]}


@pytest.fixture
def client(plain_bundle, tmp_path):
    with queues.application(plain_bundle, str(tmp_path / "q.db")) as client:
        yield client


def test_an_added_middleware_sees_the_answer_and_can_refuse_the_request(client):
    client.app.add_middleware(CORSMiddleware, allow_origins=["http://127.0.0.1"])

    @client.app.middleware("http")
    async def require_tenant(request, call_next):
        return await call_next(request) if "x-tenant" in request.headers else Response(status_code=403)

    assert client.post("/v1/classify", json=ONE).status_code == 403
    answer = client.post("/v1/classify", json=ONE, headers={"X-Tenant": "a", "Origin": "http://127.0.0.1"})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, "http://127.0.0.1")


def test_a_dependency_of_the_application_applies():
    def refuse():
        raise HTTPException(403)

    app = FastAPI(dependencies=[Depends(refuse)])
    app.include_router(classify.router)
    app.add_middleware(FastPathMiddleware, routes=app.routes)
    assert TestClient(app).post("/v1/classify", json=ONE).status_code == 403


def test_it_answers_as_the_router_does(client):
    def answers():
        responses = [client.post("/v1/classify", json=body) for body in (ONE, {"texts": [" "]}, {"text": "a"})]
        return [(response.status_code, sorted(response.headers), response.json()) for response in responses]

    fast = answers()
    assert client.app.user_middleware.pop().cls is FastPathMiddleware
    client.app.middleware_stack = None  # it is built again
    assert answers() == fast
