"""`affineur bench`: the options and the output. The measuring is in `affineur_bench.speed`."""

import json
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from affineur.cli.options import (
    DeviceOption,
    EncodingOption,
    LabelColumnOption,
    PairColumnOption,
    TextColumnOption,
    ThreadsOption,
    columns,
)
from affineur.console import note, plural
from affineur.errors import InputError

BATCHES = {"cpu": (1, 8, 32), "cuda": (1, 8, 32, 256)}
LENGTHS = (16, 128, 512)


def bench(
    bundles: Annotated[list[Path] | None, typer.Argument(help="Folders written by `affineur export`.")] = None,
    checkpoint: Annotated[
        list[Path] | None, typer.Option(help="The model that each bundle came from, in order. Peers run it.")
    ] = None,
    shape: Annotated[
        list[str] | None, typer.Option(help="Add a model with random weights: camembert or distilcamembert.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Labelled texts: they also give the accuracy.")] = None,
    texts: Annotated[Path | None, typer.Option(help="Texts with no labels. Default: the sample tickets.")] = None,
    section: Annotated[
        list[str] | None, typer.Option(help="throughput, single, grid, http, arrivals or ranking. Default: all.")
    ] = None,
    peer: Annotated[
        list[str] | None, typer.Option(help="A peer, a family such as openvino, or none. Default: all installed.")
    ] = None,
    budget_ms: Annotated[
        float | None, typer.Option(min=0, help="Say which model to use if one text's p99 must be within this.")
    ] = None,
    prepare: Annotated[bool, typer.Option("--prepare", help="Do the untimed work for a later run, and stop.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write the JSON to a file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save the first section's plot, as .svg or .png.")] = None,
    seconds: Annotated[float, typer.Option(min=0.01, max=60, help="The length of one engine's turn.")] = 2.0,
    turns: Annotated[int, typer.Option(min=1, max=100, help="Timed turns of each engine.")] = 3,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="Texts drawn from a larger file.")] = 5000,
    batch: Annotated[list[int] | None, typer.Option(min=1, max=1024, help="A batch size of the grid.")] = None,
    length: Annotated[list[int] | None, typer.Option(min=4, max=512, help="A length of the grid, in tokens.")] = None,
    connections: Annotated[int, typer.Option(min=1, max=512, help="Connections that saturate a server.")] = 64,
    rate: Annotated[
        list[float] | None, typer.Option(min=0.1, help="Requests a second. Default: shares of the saturation.")
    ] = None,
    ranking_texts: Annotated[int, typer.Option(min=1, max=10_000, help="Texts in the request to rank.")] = 10_000,
    environments: Annotated[Path, typer.Option(help="The folder in which `make peers` ran.")] = Path(),
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Measure latency and throughput, in process and over HTTP, beside other engines."""
    from affineur.engine.cpu import available_threads
    from affineur_bench.speed import run
    from affineur_bench.speed.plan import BenchmarkPlan, ModelFolders, Section
    from affineur_bench.speed.plots import save_plot
    from affineur_bench.speed.report import render
    from affineur_bench.speed.tables import print_results

    bundles = bundles or []
    sections = _names(section) or get_args(Section)
    if unknown := set(sections) - set(get_args(Section)):
        raise InputError(f"There is no section {min(unknown)!r}. Choose among {', '.join(get_args(Section))}.")
    if not bundles and not shape:
        raise InputError("Name a bundle to measure, or a model with random weights: --shape distilcamembert.")
    if checkpoint and len(checkpoint) != len(bundles):
        given = f"{plural(len(bundles), 'bundle')} and {plural(len(checkpoint), 'checkpoint')}"
        raise InputError(f"Give one --checkpoint for each bundle, in the same order. You gave {given}.")
    if data and (texts or shape):
        raise InputError("--data goes with neither --texts nor --shape. Give the file as --texts to ignore its labels.")
    if plot and (plot.suffix.lower() not in (".svg", ".png") or set(sections) == {"ranking"}):
        raise InputError("--plot takes a .svg or .png file, and a section other than ranking.")
    for file in filter(None, (out, report, plot)):
        file.parent.mkdir(parents=True, exist_ok=True)
    if budget_ms is not None:
        sections += ("single",)
    plan = BenchmarkPlan(
        sections=sections,
        threads=threads or available_threads(),
        device=device,
        data=data,
        texts=texts,
        columns=columns(text_column, pair_column, label_column),
        limit=limit,
        peers=_names(peer),
        environments=environments,
        seconds=seconds,
        turns=turns,
        batches=tuple(batch or BATCHES[device]),
        lengths=tuple(length or LENGTHS),
        connections=connections,
        rates=tuple(rate or ()),
        ranking_texts=ranking_texts,
        budget_ms=budget_ms,
    )
    models = [ModelFolders(*folders) for folders in zip_longest(bundles, checkpoint or ())]
    if prepare:
        for remark in run.prepare(models, _names(shape), plan):
            note(remark)
        note("Ready: the same command without --prepare goes straight to timing.")
        return
    results = run.benchmark(models, _names(shape), plan)
    content = json.dumps(asdict(results), ensure_ascii=False, indent=1)
    if as_json:
        print(content)
    else:
        print_results(results)
    if out:
        out.write_text(content, encoding="utf-8")
    if report:
        report.write_text(render(results), encoding="utf-8")
    if plot:
        save_plot(results, plot)


def _names(values: list[str] | None) -> tuple[Any, ...]:
    """Return each name of an option once, whether the option was repeated or its names were joined by commas."""
    return tuple(dict.fromkeys(name.strip() for value in values or () for name in value.split(",")))
