"""What a real server says of its model."""


def test_it_listens_on_loopback_and_describes_its_model(server, classifier):
    described = server.get("/v1/model").json()
    assert server.base_url.host == "127.0.0.1"
    assert (described["labels"], described["exits"]) == (classifier.labels, classifier.model.exits)
    assert (described["provider"], described["device"]) == ("CPUExecutionProvider", "cpu")
    assert (described["cleaning"], described["flags_unfamiliar"], described["sensitive"]) == (1, True, [])
