"""`tinygraph experiment NAME`: train variants of one setting on several seeds, and compare."""

import argparse
from dataclasses import replace
from pathlib import Path

from tinygraph.scripts.common.flags import size
from tinygraph.scripts.comparison.questions import EXPERIMENTS
from tinygraph.scripts.comparison.runs import Runs, key
from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.trainer.epochs import Epochs
from tinygraph.scripts.trainer.loading import load
from tinygraph.scripts.trainer.presets import PRESETS, add_settings, settings_from
from tinygraph.scripts.trainer.results import check_folder
from tinygraph.scripts.trainer.settings import Settings
from tinygraph.scripts.trainer.stack import StackTraining


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=EXPERIMENTS, help="the question to answer")
    add_settings(parser, default_preset="quick")
    runs = "runs of each variant, from --seed upwards (default: 3)"
    add("--seeds", type=size, default=3, metavar="N", help=runs)
    out = Path("runs/experiments")
    add("--out", type=Path, default=out, metavar="DIR", help="for the reports and reusable runs")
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
        variants = EXPERIMENTS[arguments.name](base, data.labelled_count)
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
        write_report(arguments.name, base, seeded, runs, stem)
    return 0


def write_report(
    name: str, base: Settings, seeded: dict[tuple[str, str], list[Settings]], runs: Runs, stem: Path
) -> None:
    """Write STEM.md and, unless it would show the filters of a table, STEM.png."""
    from tinygraph.scripts.comparison import report  # matplotlib is slow to import

    page, picture = stem.with_suffix(".md"), stem.with_suffix(".png")
    has_picture = name != "features" or runs.data.images
    if name == "features":
        trained = {
            variant: [StackTraining(runs.checkpoint(one), runs.data) for one in several]
            for variant, several in seeded.items()
        }
        errors = {
            variant: [one.reconstruction_errors(runs.data.test[0]) for one in several]
            for variant, several in trained.items()
        }
        table = report.reconstruction_table(errors)
        if has_picture:
            firsts: dict[str, Epochs] = {case: each[0] for (case, _), each in trained.items()}
            report.draw_features(firsts, picture)
    else:
        ends = {
            variant: [runs.finished[runs.folder(one)] for one in several]
            for variant, several in seeded.items()
        }
        table = report.error_table(ends)
        report.draw_errors(ends, picture)
    folders = {
        variant: [runs.folder(one).name for one in several] for variant, several in seeded.items()
    }
    text = report.page(name, base, table, picture.name if has_picture else None, folders)
    page.write_text(text, encoding="utf-8")
    written = f"{page} and {picture}" if has_picture else page
    print(f"\n{table}\n\nwrote {written}")
