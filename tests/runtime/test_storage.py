import pytest

from protolens.runtime.storage import whole_folder
from protolens.schemas.errors import UserError


def write(target, text, overwrite=False, then=lambda: None):
    with whole_folder(target, "marker", overwrite) as draft:
        (draft / "marker").write_text(text)
        then()


def interrupt():
    raise KeyboardInterrupt


def test_a_folder_is_replaced_only_when_asked_and_only_whole(tmp_path):
    target = tmp_path / "new/parents/result"
    write(target, "first")
    with pytest.raises(UserError, match="--overwrite"):
        write(target, "second")
    with pytest.raises(KeyboardInterrupt):
        write(target, "third", overwrite=True, then=interrupt)
    assert (target / "marker").read_text() == "first"
    write(target, "fourth", overwrite=True)
    assert (target / "marker").read_text() == "fourth"
    assert list(target.parent.iterdir()) == [target]


def test_a_folder_of_something_else_is_never_replaced(tmp_path):
    (tmp_path / "photo.jpg").touch()
    with pytest.raises(UserError, match="is kept"):
        write(tmp_path, "result", overwrite=True)
