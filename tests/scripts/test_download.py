"""Downloads, against a server of the test's own on loopback."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import digits
import pooch
import pytest

from tinygraph.models import load_data
from tinygraph.scripts import datasets
from tinygraph.scripts.refusal import Refusal


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    """mirrors(*names) makes those the mirrors of mnist, and returns the list of paths that get requested."""
    files = list(digits.write_idx(tmp_path / "site" / "good").iterdir())
    (tmp_path / "site" / "busy").mkdir()
    for file in files:
        (tmp_path / "site" / "busy" / file.name).write_text("<html>Try again later</html>")
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested.append(self.path)

    def use(*names):
        urls = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in names]
        monkeypatch.setattr(datasets, "MIRRORS", {"mnist": urls})
        return requested

    checksums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    monkeypatch.setattr(datasets, "SHA256", {"mnist": checksums})
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield use
        server.shutdown()


def test_a_download_passes_over_bad_mirrors_and_happens_once(mirrors):
    requested = mirrors("gone", "busy", "good")
    assert load_data(datasets.locate("mnist"))[0][0].get_value().shape == (500, 784)
    requested.clear()
    datasets.locate("mnist")
    assert requested == []


def test_only_a_damaged_file_is_fetched_again(mirrors):
    requested = mirrors("good")
    (datasets.locate("mnist") / "t10k-images-idx3-ubyte.gz").write_bytes(b"")
    requested.clear()
    load_data(datasets.locate("mnist"))
    assert requested == ["/good/t10k-images-idx3-ubyte.gz"]


def test_an_error_page_is_never_kept_and_the_refusal_says_where_to_put_the_files(mirrors, tmp_path):
    mirrors("gone", "busy")
    with pytest.raises(Refusal, match="gone/: HTTP 404; .*busy/: wrong checksum") as refusal:
        datasets.locate("mnist")
    assert str(tmp_path / "cache" / "mnist") in str(refusal.value)
    assert list((tmp_path / "cache" / "mnist").iterdir()) == []
