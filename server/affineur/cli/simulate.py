"""`affineur simulate`: the options and the output. The study is in `affineur_bench.simulation`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from affineur.active.strategies import STRATEGIES
from affineur.cli.options import (
    EncodingOption,
    LabelColumnOption,
    PairColumnOption,
    TextColumnOption,
    ThreadsOption,
    columns,
)
from affineur.errors import InputError


class _Defaults(NamedTuple):
    strategies: tuple[str, ...]
    batch: int
    budget: int


ON_TEXTS = _Defaults(("queue", "margin-cluster", "margin", "margin-diversity"), batch=50, budget=2000)
ON_DATASETS = _Defaults(("margin-diversity", "margin", "entropy", "diversity"), batch=10, budget=200)


def simulate(
    file: Annotated[Path | None, typer.Argument(help="Labelled texts, drawn at random.", show_default=False)] = None,
    dataset: Annotated[
        Literal["digits", "breast-cancer"] | None, typer.Option(help="Data from scikit-learn, in place of a file.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Labelled test texts. Default: 30 % of the file.")] = None,
    model: Annotated[
        str | None, typer.Option(help="A bundle or an encoder, for the vectors. Default: the demo's encoder.")
    ] = None,
    strategy: Annotated[
        list[str] | None, typer.Option(help=f"Repeat it for each one to compare: queue, {', '.join(STRATEGIES)}.")
    ] = None,
    classifier: Annotated[Literal["logistic", "forest"], typer.Option(help="Refitted after each batch.")] = "logistic",
    seeds: Annotated[int, typer.Option(min=2, max=1000, help="How many times each strategy is replayed.")] = 20,
    batch: Annotated[int | None, typer.Option(min=1, help="Default: 50 labels, or 10 with --dataset.")] = None,
    budget: Annotated[int | None, typer.Option(min=2, help="Default: 2,000 labels, or 200 with --dataset.")] = None,
    seconds_per_label: Annotated[float, typer.Option(min=0, max=86_400, help="To turn labels into hours.")] = 30,
    plot: Annotated[Path | None, typer.Option(help="Draw the curves in a .png, .svg or .pdf file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    threads: ThreadsOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Replay annotation on labelled data, and say whether choosing the texts beats drawing them at random."""
    if (file is None) == (dataset is None):
        raise InputError("Give either a labelled file or --dataset.")
    if dataset and (test or model):
        raise InputError("--test and --model apply to a file of texts, not to --dataset.")
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"--plot must end in .png, .svg or .pdf, and {plot.name} does not.")
        from affineur_bench.simulation.plot import save_plot  # if matplotlib is missing, say so before the study

        plot.parent.mkdir(parents=True, exist_ok=True)
    from affineur.engine.cpu import available_threads
    from affineur_bench.simulation import datasets
    from affineur_bench.simulation.findings import conclude, describe
    from affineur_bench.simulation.replay import StudyPlan, study
    from affineur_export.demo import BASE

    defaults = ON_TEXTS if file else ON_DATASETS
    strategies = ["random", *(strategy or defaults.strategies)]
    plan = StudyPlan(
        strategies=tuple(dict.fromkeys(strategies)),
        batch=batch or defaults.batch,
        budget=budget or defaults.budget,
        seeds=seeds,
        classifier=classifier,
    )
    if file:
        examples, test_rows = datasets.read(file, test, columns(text_column, pair_column, label_column))
        data = datasets.from_texts(file, examples, test_rows=test_rows, model=model or BASE, threads=threads)
    else:
        data = datasets.built_in(str(dataset))
    curves = study(data, plan, workers=threads or available_threads())
    findings = conclude(data.name, curves, seconds_per_label)
    print(json.dumps(asdict(findings), ensure_ascii=False) if as_json else describe(findings))
    if plot:
        save_plot([findings], plot)
