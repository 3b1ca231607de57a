"""All that a run needs to go on as if it had never stopped. docs/training.md describes the file."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph.data.files import MOST_BYTES, read_archive, replacing
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.trainer.settings import Settings, StackSettings, TableSettings

MOST_CHECKPOINT_BYTES = 16 * MOST_BYTES  # the largest model file, its best copy, and Adam's two
ARRAYS = ["weights", "best", "optimiser"]
# By a format's version, the kind of run that it holds. 3 is 1 with the setting `whole_data`.
_KINDS: dict[str, type[Settings]] = {"1": StackSettings, "2": TableSettings, "3": StackSettings}

Record = dict[str, Any]  # a line of metrics.jsonl
Arrays = dict[str, np.ndarray]


class OtherRun(Refusal):
    """The checkpoint is whole, but belongs to other settings or data."""


@dataclass(frozen=True)
class Checkpoint:
    """A run after some of its steps."""

    settings: Settings
    fingerprint: str  # of the data
    records: list[Record] = field(default_factory=list)  # the finished epochs
    begun: Record | None = None  # an epoch cut short, with its `steps` and their `total` cost
    finished: bool = False
    random: list[list[Any]] = field(default_factory=list)  # the seeds' generator, then the phase's
    weights: Arrays = field(default_factory=dict)
    best: Arrays = field(default_factory=dict)  # the weights of `progress`, once validated
    optimiser: Arrays = field(default_factory=dict)

    @property
    def latest(self) -> Record:
        """The epoch that `weights` are from."""
        return self.begun or (self.records[-1] if self.records else {"phase": "initial"})

    @property
    def validated(self) -> list[Record]:
        """The finished epochs of fine-tuning."""
        return [record for record in self.records if record["phase"] == "finetune"]

    @property
    def progress(self) -> Record:
        """The epoch that model.npz is from. Validated weights are worth more than newer ones."""
        if self.validated and self.settings.kept_epoch == "final":
            return self.validated[-1]
        return min(self.validated, key=lambda record: record["valid_error"], default=self.latest)


def digest(arrays: Arrays) -> str:
    """A zip file checks each member's bytes, but not that all are still there under their names."""
    total = hashlib.sha256()
    for name in sorted(arrays):
        total.update(name.encode())
        total.update(arrays[name].tobytes())
    return total.hexdigest()


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Replace `path` in one move."""
    settings = asdict(checkpoint.settings)
    if isinstance(checkpoint.settings, TableSettings):
        version = 2
    elif settings["whole_data"]:
        version = 3
    else:
        version = 1
        del settings["whole_data"]
    state = vars(checkpoint) | {"settings": settings}
    arrays: dict[str, Any] = {
        f"{group}.{name}": array for group in ARRAYS for name, array in state.pop(group).items()
    }
    arrays["state"] = np.array(json.dumps(state).encode())
    with replacing(path) as file:
        np.savez(file, format_version=version, sha256=digest(arrays), **arrays)


def read_whole(path: Path) -> tuple[type[Settings], Arrays]:
    """The kind of run that the file holds, and its arrays, if it is whole."""
    try:
        arrays = read_archive(path, MOST_CHECKPOINT_BYTES)
    except ValueError as error:
        raise Refusal(f"cannot resume from a damaged checkpoint: {error}") from error
    version = str(arrays.pop("format_version", 1))
    if version not in _KINDS:
        raise Refusal(
            f"cannot resume: {path} has format version {version}, "
            f"and this tinygraph reads 1 to {len(_KINDS)}"
        )
    if str(arrays.pop("sha256", "")) != digest(arrays):
        raise Refusal(
            f"cannot resume from a damaged checkpoint: {path} does not match its checksum"
        )
    return _KINDS[version], arrays


def read_checkpoint(
    path: Path, settings: Settings, fingerprint: str, may_differ: Sequence[str] = ()
) -> Checkpoint:
    """The checkpoint in `path`, if it is whole and belongs to these settings and this data."""
    kind, arrays = read_whole(path)
    if kind is not type(settings):
        raise OtherRun(f"cannot resume with other settings: {path} is of another --preset")
    state = json.loads(arrays.pop("state").item())
    stored = kind(**state.pop("settings"))
    theirs = stored.essentials()
    ours = json.loads(json.dumps(settings.essentials()))  # so that tuples are lists here too
    compared = [name for name in ours if name in theirs and name not in may_differ]
    changed = [name for name in compared if theirs[name] != ours[name]]
    if changed:
        changes = "; ".join(f"{name} {theirs[name]}, not {ours[name]}" for name in changed)
        raise OtherRun(f"cannot resume with other settings: {path} has {changes}")
    if state["fingerprint"] != fingerprint:
        raise OtherRun(
            f"cannot resume with other data: the rows or labels differ from those of {path}"
        )
    for name, array in arrays.items():
        group, _, key = name.partition(".")
        state.setdefault(group, {})[key] = array
    if isinstance(settings, StackSettings) and isinstance(stored, StackSettings):
        settings = replace(settings, whole_data=stored.whole_data)
    return Checkpoint(settings, **state)
