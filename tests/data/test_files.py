import os

import pytest

from tinygraph.data.files import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and symbolic links")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_permissions_and_a_link_stays_one(tmp_path, mode):
    target, link = tmp_path / "kept" / "target", tmp_path / "link"
    target.parent.mkdir()
    target.touch()
    target.chmod(mode)
    link.symlink_to("kept/target")
    with replacing(link) as file:
        file.write(b"new")
        assert {path.stat().st_mode & 0o777 for path in target.parent.iterdir()} == {mode}
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == mode


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with replacing(tmp_path / "new"):
        pass
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode
