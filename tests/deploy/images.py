"""Building the Dockerfile with buildah, without a daemon or a registry."""

import functools
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.deploy.tools import ROOT, run

STORE = Path(os.environ.get("IMAGE_STORE") or Path.home() / ".cache/protolens-images")
_BASE = "localhost/python-3.14"
# What a slim image leaves out too.
_LEFT_OUT = ("usr/share/doc", "usr/share/info", "usr/share/locale", "usr/share/man")
_APT_FILES = ("var/cache/apt", "var/lib/apt/lists")
_NO_APT_CACHE = 'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";\n'


@dataclass
class Image:
    root: Path
    config: dict


def buildah(*arguments):
    storage = ("--root", STORE / "layers", "--runroot", STORE / "run")
    driver = os.environ.get("STORAGE_DRIVER", "overlay")
    return run("buildah", *storage, "--storage-driver", driver, *arguments, seconds=3600).strip()


@functools.cache
def build(target, name, bundle=None):
    STORE.mkdir(parents=True, exist_ok=True)
    if _BASE not in buildah("images", "--format", "{{.Name}}"):
        _make_base()
    baked = ("--build-context", f"bundle={bundle}") if bundle else ()
    buildah(
        *("build", "--isolation", "chroot", "--pull-never", "--layers", "--target", target),
        *("--build-arg", f"BASE={_BASE}", *baked, "--tag", name, ROOT),
    )


def mount(name):
    """The image's files and settings. `buildah rm --all` releases them."""
    config = json.loads(buildah("inspect", "--type", "image", name))["OCIv1"]["config"]
    return Image(Path(buildah("mount", buildah("from", "--pull-never", name))), config)


def _make_base():
    """A stand-in for python:3.14-slim that trusts the same certificates as this host."""
    with tempfile.TemporaryDirectory(dir=STORE) as folder:
        root = Path(folder, "root")
        run("debootstrap", "--variant=minbase", "bookworm", root, seconds=1200)
        run(
            *("micromamba", "create", "--yes", "--quiet", "--always-copy", "--override-channels"),
            *("--prefix", python := Path(folder, "python"), "--relocate-prefix", "/usr/local"),
            *("--channel", "conda-forge", "python=3.14.*=*_cp314", "pip"),
            seconds=1200,
        )
        run("cp", "--archive", python / "bin", python / "lib", root / "usr/local")
        for name in (*_LEFT_OUT, *_APT_FILES):
            shutil.rmtree(root / name)
            (root / name).mkdir()
        (root / "etc/apt/apt.conf.d/no-cache").write_text(_NO_APT_CACHE)
        own = Path("/usr/local/share/ca-certificates")
        shutil.copytree(own, root / own.relative_to("/"), dirs_exist_ok=True)
        container = buildah("from", "scratch")
        buildah("add", container, root, "/")
        buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        buildah("config", "--env", "PIP_CERT=/etc/ssl/certs/ca-certificates.crt", container)
        buildah("commit", "--rm", container, _BASE)
