import subprocess
import sys
from pathlib import Path

import pytest

from protolens.runtime.storage import check_free, whole_folder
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


def test_an_interrupt_between_the_two_renames_keeps_the_old(tmp_path, monkeypatch):
    write(target := tmp_path / "result", "old")
    rename = Path.rename
    monkeypatch.setattr(
        Path, "rename", lambda old, new: interrupt() if ".draft" in old.parts else rename(old, new)
    )
    with pytest.raises(KeyboardInterrupt):
        write(target, "new", overwrite=True)
    assert (target / "marker").read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


KILLED = """
import os, sys
from pathlib import Path
from protolens.runtime.storage import whole_folder

def rename(old, new, done=[]):
    if len(done) < int(sys.argv[2]):
        done.append(os.rename(old, new))
    if len(done) == int(sys.argv[2]):
        os._exit(9)

Path.rename = rename
with whole_folder(Path(sys.argv[1]), "marker", overwrite=True) as draft:
    (draft / "marker").write_text("new")
"""


@pytest.mark.parametrize(("renames", "kept"), [(0, "old"), (1, "old"), (2, "new")])
def test_the_next_job_clears_up_after_a_killed_one(tmp_path, renames, kept):
    write(target := tmp_path / "result", "old")
    assert subprocess.run([sys.executable, "-c", KILLED, target, str(renames)]).returncode == 9
    assert list(tmp_path.glob(".partial-*"))
    with pytest.raises(UserError, match="--overwrite"):
        check_free(target, "marker", overwrite=False)
    assert (target / "marker").read_text() == kept
    assert list(tmp_path.iterdir()) == [target]


def test_a_live_job_keeps_its_draft(tmp_path):
    write(tmp_path / "slow", "slow", then=lambda: write(tmp_path / "quick", "quick"))
    assert (tmp_path / "slow/marker").read_text() == "slow"
