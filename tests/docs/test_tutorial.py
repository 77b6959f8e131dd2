"""The tutorial's own commands run, in order, and print what the page shows."""

import re
import shutil

from affineur_export.demo import BASE
from tests import support
from tests.docs import tutorial

# Another model gives other figures, versions, labels and flags.
VALUE = re.compile(
    r"\b(true|false),[a-z|]*,(true|false)\b"  # a row's flags, with its reasons for review
    r"|\b[0-9a-f]{16}\b|[-+]?\d+([,.]\d+)*(e-\d+)?|\b(true|false|bert|camembert|int8|fp32)\b"
)
# Whether these lines appear depends on the model's quality, on a random draw, or on the machine's speed.
OUTCOME = re.compile(
    r"^(Kept|Rejected|Automated:|Suggestions:|Calibration:|Reasons for review|Flagged as)|flagged for review"
    r'|"review_reasons": \[$|^ +"(ambiguous|unfamiliar)",?$'
)


def shapes(output):
    """The lines of an output, without their values or their plurals."""
    labels = "|".join({label for _, label in support.tickets()})
    for line in output.splitlines():
        if not OUTCOME.search(line):
            masked = re.sub(rf"\b({labels})\b", "#", VALUE.sub("#", line))
            yield re.sub(r"s\b", "", masked)


def test_the_tutorial_runs_and_prints_what_it_shows(base, tmp_path):
    support.require(shutil.which("curl"), "no curl")
    swaps = {
        BASE: f"{base} --epochs 1",
        "--train labelled.csv": "--train labelled.csv --epochs 1 --force",  # the tiny model may not earn its promotion
    }
    commands = []
    for step in tutorial.run(tmp_path, swaps):
        assert step.shown.strip(), step.command
        missing = set(shapes(step.shown)) - set(shapes(step.printed))
        assert not missing, f"{step.command}now prints:\n{step.printed}"
        commands.append(step.command)

    installing, *others = re.findall(r"```sh\n(.*?)```", tutorial.PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert installing.startswith("make install")
    assert commands == others
