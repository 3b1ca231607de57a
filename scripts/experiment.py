"""`tinygraph experiment NAME`: train variants of one setting on several seeds, and compare."""

import argparse
from dataclasses import replace
from pathlib import Path

from tinygraph.scripts.autoencoder import reconstruction_errors
from tinygraph.scripts.loading import labelled_count, load
from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.results import check_folder
from tinygraph.scripts.runs import Runs, key
from tinygraph.scripts.settings import (
    PRESETS,
    Settings,
    add_settings,
    settings_from,
    size,
    with_depth,
)
from tinygraph.scripts.training import Training

Variants = dict[tuple[str, str], Settings]  # by (case, group), where the group may be ""


def denoising(base: Settings, rows: int) -> Variants:
    """No corruption against the given levels."""
    both = [replace(base, corruption=(0.0,) * len(base.layers)), base]
    return {
        ("corruption " + "/".join(f"{level:g}" for level in one.corruption), ""): one
        for one in both
    }


def with_and_without(cases: dict[str, Settings]) -> Variants:
    """Each case twice: pretrained and not."""
    groups = {
        "pretrained": lambda one: one,
        "not pretrained": lambda one: replace(one, pretrain_epochs=0),
    }
    return {
        (case, group): change(one)
        for case, one in cases.items()
        for group, change in groups.items()
    }


def pretraining(base: Settings, rows: int) -> Variants:
    """With against without."""
    return {(group, ""): one for (_, group), one in with_and_without({"": base}).items()}


def depth(base: Settings, rows: int) -> Variants:
    """One to six layers, with and without pretraining."""
    return with_and_without(
        {
            f"depth {n}": replace(
                base, layers=with_depth(base.layers, n), corruption=with_depth(base.corruption, n)
            )
            for n in range(1, 7)
        }
    )


def labels(base: Settings, rows: int) -> Variants:
    """Few to many labels, with and without pretraining."""
    counts = sorted({min(count, rows) for count in (100, 1000, 10000)})
    return with_and_without({f"{count:,} labels": replace(base, labels=count) for count in counts})


def features(base: Settings, rows: int) -> Variants:
    """The first layer alone, plain against denoising."""
    noisy = replace(
        base, layers=base.layers[:1], corruption=(max(base.corruption),), finetune_epochs=0
    )
    return {("plain", ""): replace(noisy, corruption=(0.0,)), ("denoising", ""): noisy}


EXPERIMENTS = {
    function.__name__: function for function in [denoising, pretraining, depth, labels, features]
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=EXPERIMENTS, help="the question to answer")
    add_settings(parser, default_preset="quick")
    runs = "runs of each variant, from --seed upwards (default: 3)"
    add("--seeds", type=size, default=3, metavar="N", help=runs)
    out = Path("runs/experiments")
    add("--out", type=Path, default=out, metavar="DIR", help="for the reports and reusable runs")
    always = "changes nothing: an experiment always goes on from its checkpoints"
    add("--resume", action="store_true", help=always)
    reuse = "a folder of `train` with a run, or its start"
    add("--reuse", type=Path, action="append", metavar="DIR", help=reuse)
    add = parser.add_mutually_exclusive_group().add_argument
    jobs = (
        "local processes to spread the runs over; with --device cuda, they take turns at the GPUs"
    )
    add("--jobs", type=size, default=1, metavar="N", help=jobs)
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers have tinygraph")


def base_settings(arguments: argparse.Namespace) -> Settings:
    """Those that the variants start from, if they can answer the question."""
    name, preset = arguments.name, PRESETS[arguments.preset or "quick"]
    if arguments.preset == "table" and name == "features":
        raise Refusal(
            "features draws the filters of a sigmoid layer, so it cannot take --preset table"
        )
    if arguments.preset == "tutorial" and name in ("denoising", "pretraining"):
        # As in the published comparison.
        preset = replace(preset, finetune_epochs=100, early_stopping=False)
    base = settings_from(arguments, preset)
    if not base.pretrain_epochs:
        raise Refusal(
            f"{name} needs pretraining, so it cannot take --no-pretrain or --pretrain-epochs 0"
        )
    if not base.finetune_epochs and name != "features":
        raise Refusal(f"{name} compares test errors, so it cannot take --finetune-epochs 0")
    if not any(base.corruption) and name in ("denoising", "features"):
        raise Refusal(f"{name} compares --corruption with none, so it needs a level above 0")
    if base.labels and name == "labels":
        raise Refusal("labels chooses the numbers of labels itself, so it cannot take --labels")
    if arguments.seeds > 1000:
        raise Refusal(f"--seeds can be at most 1000, not {arguments.seeds}")
    return base


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command):
        base, folder = base_settings(arguments), arguments.out.expanduser()
        check_folder(folder, may_hold_a_run=True)
        base, data, notes = load(arguments, base)  # split once, so all seeds face the same test
        for note in notes:
            print(note)
        if not data.classes and arguments.name != "features":
            raise Refusal(
                f"{arguments.name} needs labels, and {base.data} has none; see --label-column"
            )
        seeds = [(base.seed + number) % 2**32 for number in range(arguments.seeds)]
        variants = EXPERIMENTS[arguments.name](base, labelled_count(data))
        seeded = {
            name: [replace(one, seed=seed) for seed in seeds] for name, one in variants.items()
        }
        runs = Runs(folder / "runs", data)
        wanted = [one for several in seeded.values() for one in several]
        for other in arguments.reuse or []:
            runs.adopt(other.expanduser(), wanted)
        for name, several in seeded.items():
            for one in several:
                runs.want(", ".join(filter(None, [*name, f"seed {one.seed}"])), one)
        reused = sum(runs.folder(one) in runs.finished for one in wanted)
        print(f"{len(wanted)} runs in {runs.root}, of which {reused} are finished", flush=True)
        runs.root.mkdir(parents=True, exist_ok=True)
        runs.finish(arguments.jobs, arguments.scheduler)
        # Named after its runs, so that the same question on other data replaces no earlier answer.
        stem = folder / f"{arguments.name}-{key(base.essentials(), seeds, runs.fingerprint)[:8]}"
        report(arguments.name, base, seeded, runs, stem)
    return 0


def report(
    name: str, base: Settings, seeded: dict[tuple[str, str], list[Settings]], runs: Runs, stem: Path
) -> None:
    """Write STEM.md and STEM.png."""
    from tinygraph.scripts import comparison  # matplotlib is slow to import

    page, picture = stem.with_suffix(".md"), stem.with_suffix(".png")
    if name == "features":
        trained = {
            variant: [Training(runs.checkpoint(one), runs.data) for one in several]
            for variant, several in seeded.items()
        }
        errors = {
            variant: [reconstruction_errors(one, "test") for one in several]
            for variant, several in trained.items()
        }
        table = comparison.reconstruction_table(errors)
        comparison.draw_features(
            {case: first.model for (case, _), (first, *_) in trained.items()}, runs.data, picture
        )
    else:
        ends = {
            variant: [runs.finished[runs.folder(one)] for one in several]
            for variant, several in seeded.items()
        }
        table = comparison.error_table(ends)
        comparison.draw_errors(ends, picture)
    folders = {
        variant: [runs.folder(one).name for one in several] for variant, several in seeded.items()
    }
    page.write_text(comparison.page(name, base, table, picture.name, folders), encoding="utf-8")
    print(f"\n{table}\n\nwrote {page} and {picture}")
