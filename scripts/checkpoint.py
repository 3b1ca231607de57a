"""All that a run needs to go on as if it had never stopped, and its file, which docs/training.md describes."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph.data._files import MOST_BYTES, read_archive, replacing
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.settings import Settings

FORMAT_VERSION = 1
MOST_CHECKPOINT_BYTES = 16 * MOST_BYTES  # the largest model file, its best copy, and Adam's two
ARRAYS = ["weights", "best", "optimiser"]

Record = dict[str, Any]  # a line of metrics.jsonl
Arrays = dict[str, np.ndarray]


class OtherRun(Refusal):
    """The checkpoint is whole, but belongs to other settings or data."""


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    fingerprint: str  # of the data
    records: list[Record] = field(
        default_factory=list
    )  # the finished epochs; early stopping is a function of them
    begun: Record | None = (
        None  # an epoch that Ctrl-C cut short, with its `steps` so far and their `total` cost
    )
    finished: bool = False
    random: list[list[Any]] = field(
        default_factory=list
    )  # the generator of seeds, then those of the latest phase
    weights: Arrays = field(default_factory=dict)
    best: Arrays = field(default_factory=dict)  # the weights with the lowest validation error
    optimiser: Arrays = field(default_factory=dict)

    @property
    def latest(self) -> Record:
        """The epoch that `weights` are from."""
        return self.begun or (self.records[-1] if self.records else {"phase": "initial"})

    @property
    def validated(self) -> list[Record]:
        return [record for record in self.records if record["phase"] == "finetune"]

    @property
    def progress(self) -> Record:
        """The epoch that model.npz is from. Validated weights are worth more than newer ones."""
        return min(self.validated, key=lambda record: record["valid_error"], default=self.latest)


def digest(arrays: Arrays) -> str:
    """A zip file checks each member's bytes, but not that all are still there under their names."""
    total = hashlib.sha256()
    for name in sorted(arrays):
        total.update(name.encode())
        total.update(arrays[name].tobytes())
    return total.hexdigest()


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    state = vars(checkpoint) | {"settings": asdict(checkpoint.settings)}
    arrays: dict[str, Any] = {
        f"{group}.{name}": array for group in ARRAYS for name, array in state.pop(group).items()
    }
    arrays["state"] = np.array(json.dumps(state).encode())
    with replacing(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, sha256=digest(arrays), **arrays)


def read_checkpoint(
    path: Path, settings: Settings, fingerprint: str, may_differ: Sequence[str] = ()
) -> Checkpoint:
    """The checkpoint in `path`, if it is whole and belongs to these settings and this data."""
    try:
        arrays = read_archive(path, MOST_CHECKPOINT_BYTES)
    except ValueError as error:
        raise Refusal(f"cannot resume from a damaged checkpoint: {error}") from error
    version = str(arrays.pop("format_version", FORMAT_VERSION))
    if version != str(FORMAT_VERSION):
        raise Refusal(
            f"cannot resume: {path} has format version {version}, and this tinygraph reads {FORMAT_VERSION}"
        )
    if str(arrays.pop("sha256", "")) != digest(arrays):
        raise Refusal(
            f"cannot resume from a damaged checkpoint: {path} does not match its checksum"
        )
    state = json.loads(arrays.pop("state").item())
    theirs, ours = (
        Settings(**state.pop("settings")).essentials(),
        json.loads(json.dumps(settings.essentials())),
    )
    theirs = {key: value for key, value in theirs.items() if key not in may_differ}
    if changes := [
        f"{key} {theirs[key]}, not {ours[key]}"
        for key in ours
        if theirs.get(key, ours[key]) != ours[key]
    ]:
        raise OtherRun(f"cannot resume with other settings: {path} has {'; '.join(changes)}")
    if state["fingerprint"] != fingerprint:
        raise OtherRun(
            f"cannot resume with other data: the rows or labels differ from those of {path}"
        )
    for name, array in arrays.items():
        group, _, key = name.partition(".")
        state.setdefault(group, {})[key] = array
    return Checkpoint(settings, **state)
