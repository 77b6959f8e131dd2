import psutil
import pytest

from affineur.errors import AffineurError
from affineur_bench.speed.peers import OWN_ENVIRONMENT, interpreter
from affineur_bench.speed.processes import EngineProcess
from tests import support


def test_an_engine_is_suspended_between_turns_and_its_failure_is_named(plain_bundle):
    with EngineProcess("ours", interpreter(OWN_ENVIRONMENT, support.ROOT), 1) as engine:
        engine.ask("open", "ours", {"folder": plain_bundle, "device": "cpu", "threads": 1, "depth": "full"}, {})
        support.until(lambda: psutil.Process(engine.process.pid).status() == psutil.STATUS_STOPPED, 10)
        assert len(engine.ask("time", [["merci"]], 0, 3)) == 3
        with pytest.raises(AffineurError, match=r"(?s)ours stopped.*is empty"):
            engine.ask("logits", [""])


def test_an_engine_does_not_inherit_the_settings_that_training_uses(monkeypatch):
    monkeypatch.setenv("GOMP_SPINCOUNT", "1000")
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    with EngineProcess("ours", interpreter(OWN_ENVIRONMENT, support.ROOT), 1) as engine:
        environment = support.until(psutil.Process(engine.process.pid).environ)
    assert [name for name in environment if "OMP_" in name] == ["OMP_NUM_THREADS"]
