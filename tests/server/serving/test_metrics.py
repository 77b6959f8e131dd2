"""What /metrics says of requests, predictions and drift."""

import shutil

from prometheus_client.parser import text_string_to_metric_families

from affineur import Classifier
from affineur.evaluation.recalibration import recalibrate
from affineur.types import Columns, Examples
from tests import queues, support

ONE = {"texts": ["Mon colis est perdu"]}


def metric(client, name, **labels):
    samples = [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]
    return sum(s.value for s in samples if s.name == f"affineur_{name}" and labels.items() <= s.labels.items())


def test_metrics_count_the_traffic_and_show_drift(bundle, tmp_path):
    texts, labels = zip(*support.tickets()[900:], strict=True)
    with Classifier(shutil.copytree(bundle, tmp_path / "b")) as classifier:
        recalibrate(classifier, Examples(list(texts), [(label,) for label in labels], Columns()))
    with queues.application(tmp_path / "b", str(tmp_path / "q.db")) as client:
        results = client.post("/v1/classify", json={"texts": texts}).json()["results"]
        assert metric(client, "requests_total", route="/v1/classify", status="200") == 1
        assert metric(client, "stage_seconds_count", stage="inference") == 1
        assert {metric(client, name) for name in ("texts_total", "exits_total", "margin_count")} == {len(texts)}
        assert metric(client, "needs_review_total") == sum(each["needs_review"] for each in results)
        for reason in ("ambiguous", "unfamiliar", "sensitive", "uncertified"):
            flagged = sum(reason in each["review_reasons"] for each in results)
            assert metric(client, "review_reasons_total", reason=reason) == flagged
        assert metric(client, "review_reasons_total") >= metric(client, "needs_review_total") > 0
        assert metric(client, "batch_texts_sum") >= len(texts)
        assert metric(client, "drift", of="labels") < metric(client, "drift_noise", of="labels")
        client.post("/v1/classify", json={"texts": ONE["texts"] * 1000})
        assert metric(client, "drift", of="labels") > 3 * metric(client, "drift_noise", of="labels")
