"""The experiments. Each makes its variants of some settings, given the number of labelled rows."""

from dataclasses import replace

from tinygraph.scripts.trainer.presets import with_depth
from tinygraph.scripts.trainer.settings import Settings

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
    variants = {}
    for case, settings in cases.items():
        variants[case, "pretrained"] = settings
        variants[case, "not pretrained"] = replace(settings, pretrain_epochs=0)
    return variants


def pretraining(base: Settings, rows: int) -> Variants:
    """With against without."""
    return {("pretrained", ""): base, ("not pretrained", ""): replace(base, pretrain_epochs=0)}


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
