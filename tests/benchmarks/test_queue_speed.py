from typer.testing import CliRunner

from affineur_bench.queue_speed import app


def test_the_queue_benchmarks_run_on_a_small_pool(bundle, tmp_path):
    def run(command, *options):
        return CliRunner().invoke(app, [command, str(bundle), *map(str, options)], catch_exceptions=False).stdout

    run("fill", "--db", tmp_path / "queue.db", "--size", 300, "--words", 20)
    assert run("leases", "--db", tmp_path / "queue.db", "--count", 2).startswith("300 pending, 2 leases: p50")
    fitted = CliRunner().invoke(app, ["learner", "--db", str(tmp_path / "queue.db"), "--labels", "150"])
    assert fitted.stdout.startswith("150 labels: first fit")
    assert "--collect costs" in run("collect", "--seconds", 0.1, "--turns", 1, "--connections", 2)
