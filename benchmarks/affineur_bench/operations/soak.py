"""Whether a server answers a long run of mixed requests without failing or growing."""

from affineur_bench.operations.server_under_test import Figures, ServerUnderTest

RATE = 10  # requests a second
PERIODS = 10  # the memory is read after each
ALLOWED_GROWTH = 0.05  # of the memory, over the second half
SIZES = [1] * 8 + [5, 20]  # texts in a request
REPEATS = [1] * 17 + [4, 12, 50]  # of a text: from a few words to more than the model reads


def soak(tested: ServerUnderTest, seconds: float) -> Figures:
    """Send requests of 1 to 20 texts for `seconds`. It passes if none fails and the memory has stopped growing."""
    requests = tested.requests(SIZES, repeats=REPEATS)
    answered = 0
    failures = 0
    memory = []
    cpu_before = tested.cpu_seconds()
    for _ in range(PERIODS):
        period = tested.send_steadily(requests, rate=RATE, seconds=seconds / PERIODS)
        answered += len(period.replies)
        failures += period.failures
        memory.append(tested.megabytes())
    halfway = memory[PERIODS // 2 - 1]
    return {
        "answered": answered,
        "failures": failures,
        "megabytes": memory,
        "cores": round((tested.cpu_seconds() - cpu_before) / seconds, 3),
        "passed": not failures and memory[-1] <= halfway * (1 + ALLOWED_GROWTH),
    }
