"""An experiment's report: a Markdown table and a plot, with the mean and the spread over seeds."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from tinygraph.scripts.trainer import pictures
from tinygraph.scripts.trainer.checkpoint import Checkpoint
from tinygraph.scripts.trainer.epochs import Epochs
from tinygraph.scripts.trainer.settings import Settings

Variant = tuple[str, str]  # (case, group)
Ends = dict[Variant, list[Checkpoint]]  # a finished run for each seed


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The mean ± the sample standard deviation."""
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{deviation}"


def table(header: list[str], rows: dict[Variant, list[str]]) -> str:
    """In Markdown, with a line for each variant."""
    lines = [["Variant", *header], ["---"] * (1 + len(header))]
    lines += [[", ".join(filter(None, variant)), *cells] for variant, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def error_table(ends: Ends) -> str:
    """The results of fine-tuning."""

    def cells(runs: list[Checkpoint]) -> list[str]:
        test, valid, epochs = (
            [run.progress[key] for run in runs] for key in ["test_error", "valid_error", "epoch"]
        )
        last = [run.latest["test_error"] for run in runs]
        each = ", ".join(f"{error:.2f}" for error in test)
        return [spread(test), each, spread(valid), ", ".join(map(str, epochs)), spread(last)]

    header = [
        "Test error (%)",
        "Each seed",
        "Validation error (%)",
        "Best epochs",
        "Test error, last epoch (%)",
    ]
    return table(header, {variant: cells(runs) for variant, runs in ends.items()})


def reconstruction_table(errors: dict[Variant, list[dict[str, float]]]) -> str:
    """The results of single autoencoders."""
    return table(
        ["Loss on clean test rows", "Mean squared error"],
        {
            variant: [
                spread([run["loss"] for run in runs]),
                spread([run["mean_squared_error"] for run in runs], 5),
            ]
            for variant, runs in errors.items()
        },
    )


def page(
    name: str, base: Settings, results: str, picture: str | None, folders: dict[Variant, list[str]]
) -> str:
    """The whole report."""
    runs = table(
        ["Folders in runs/, by seed"],
        {variant: [", ".join(names)] for variant, names in folders.items()},
    )
    image = f"![{name}]({picture})\n\n" if picture else ""
    return (
        f"# {name}\n\n{results}\n\n"
        "A figure is the mean ± the sample standard deviation over seeds. A run's result is that "
        "of its first epoch with the lowest validation error or, without fine-tuning or with the "
        "table preset, of its last.\n\n"
        f"{image}The variants start from these settings:\n\n"
        f"    {json.dumps(asdict(base))}\n\n{runs}\n"
    )


def draw_errors(ends: Ends, path: Path) -> None:
    """A panel of curves for each group and, if there are two, one with both their results."""
    cases, groups = (list(dict.fromkeys(names)) for names in zip(*ends))
    count = len(groups) + 1 if len(groups) > 1 else 1
    figure = Figure(figsize=(3 + 3.6 * count, 4.2), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes, group in zip(panels, groups):
        for case in cases:
            curves = [
                [record["test_error"] for record in run.validated] for run in ends[case, group]
            ]
            draw_band(axes, curves, case)
        axes.set(title=group.capitalize(), xlabel="fine-tuning epoch")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        if len(groups) > 1:
            line = "-" if group == groups[0] else "--"
            draw_ranges(panels[-1], {case: ends[case, group] for case in cases}, group, line)
    # The first epochs' errors dwarf the differences that matter, but less so on a scale of ratios.
    errors = [
        record["test_error"] for runs in ends.values() for run in runs for record in run.validated
    ]
    for axes in panels:
        if 0 < 4 * min(errors) < max(errors):
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        axes.set_ylim(0.9 * min(errors), max(1.1 * max(errors), 1))
        axes.set_ylabel("test error (%)")
        axes.grid(alpha=0.3)
        axes.legend()
    seeds = len(next(iter(ends.values())))
    figure.suptitle(f"Mean and range over {seeds} seeds" if seeds > 1 else "One seed")
    figure.savefig(path, dpi=120)


def draw_ranges(axes: Axes, runs: dict[str, list[Checkpoint]], label: str, line: str) -> None:
    """For each case, the mean and the range of its saved models' test errors."""
    errors = np.array([[run.progress["test_error"] for run in seeds] for seeds in runs.values()])
    mean = errors.mean(axis=1)
    below, above = abs(mean - errors.min(axis=1)), abs(errors.max(axis=1) - mean)
    axes.errorbar(
        list(runs),
        mean,
        [below, above],
        label=label,
        linestyle=line,
        color="black",
        marker="o",
        capsize=3,
    )
    axes.set(title="The saved models")


def draw_band(axes: Axes, curves: list[list[float]], label: str) -> None:
    """It ends where the first seed stopped early, so that every point is a mean of them all."""
    errors = np.array(list(zip(*curves)))
    epochs = np.arange(1, len(errors) + 1)
    (line,) = axes.plot(
        epochs, errors.mean(axis=1), ".-" if len(epochs) <= 30 else "-", label=label
    )
    axes.fill_between(
        epochs,
        errors.min(axis=1),
        errors.max(axis=1),
        color=line.get_color(),
        alpha=0.2,
        linewidth=0,
    )


def draw_features(trainings: dict[str, Epochs], path: Path) -> None:
    """Both rebuild the same corrupted rows, for their streams have the same seed and history."""
    level = max(training.settings.corruption[0] for training in trainings.values())
    columns = []
    for name, training in trainings.items():
        filters = pictures.filters(training, f"the {name} autoencoder")
        columns.append(filters | pictures.reconstructions(training, level))
    pictures.draw_sheets(columns, path)
