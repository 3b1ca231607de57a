"""Find the data that `--data` names, downloading it the first time."""

import sys
from pathlib import Path

from tinygraph.data import SAMPLE
from tinygraph.scripts.refusal import Refusal

MIRRORS = {
    "mnist": [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    ],
    "fashion": [
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ],
}

SHA256 = {
    "mnist": {
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
    "fashion": {
        "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    },
}


def locate(data: str) -> Path:
    """The file or folder that a name or a path stands for."""
    if data == "sample":
        return SAMPLE
    if data in MIRRORS:
        return download(data)
    path = Path(data).expanduser()
    if not path.exists():
        raise Refusal(f"the data {data!r} does not exist; give sample, mnist, fashion or a path")
    return path


def download(name: str) -> Path:
    """The cached folder of IDX files. pooch keeps a new file only if its checksum is right."""
    import pooch

    pooch.get_logger().setLevel("ERROR")
    folder = pooch.os_cache("tinygraph") / name  # the two sets use the same file names
    for file, checksum in SHA256[name].items():
        failures = []
        for mirror in MIRRORS[name]:
            try:
                pooch.retrieve(
                    mirror + file,
                    f"sha256:{checksum}",
                    file,
                    folder,
                    progressbar=sys.stderr.isatty(),
                )
                break
            except ValueError:
                failures.append(f"{mirror}: wrong checksum")
            except OSError as error:
                response = getattr(error, "response", None)
                cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
                failures.append(f"{mirror}: {error.strerror or cause}")
        else:
            raise Refusal(
                f"could not download {file} ({'; '.join(failures)}). "
                f"Put the four original .gz files in {folder}, or pass --data PATH"
            )
    return folder
