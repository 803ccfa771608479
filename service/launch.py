"""Starting BentoML's supervisor for `protolens serve`."""

import os
import socket
import tempfile
from pathlib import Path

from protolens.runtime.bundle import check_is_bundle
from protolens.runtime.scratch import scratch_folder
from protolens.schemas.errors import UserError
from protolens.service.model_store import USERS_HOME, is_tag
from protolens.service.settings import Settings
from protolens.service.supervisor import SCRATCH_PREFIX


def free_address(host: str, port: int) -> str:
    """The numeric address of `host`, which BentoML needs, once the port is known to be free."""
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        socket.create_server(address[:2], family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. See --host and --port."
        ) from error
    return str(address[0])


def serve(settings: Settings) -> None:
    """Serve until a signal stops it."""
    for folder in settings.bundles:
        if not is_tag(folder):
            check_is_bundle(folder)
    address = free_address(settings.host, settings.port)
    users_home = os.path.expanduser(os.environ.get("BENTOML_HOME", "~/bentoml"))
    # A home of its own, since BentoML wipes its metrics folder at start. As the working folder,
    # it also keeps the user's own service.py or schemas.py from shadowing ours.
    with scratch_folder(Path(tempfile.gettempdir()), SCRATCH_PREFIX) as home:
        os.environ[USERS_HOME] = os.path.abspath(users_home)
        os.environ.update(settings.as_environment(), BENTOML_HOME=str(home))
        failure = Path(home, "failure.txt")

        import bentoml

        from protolens.service.bento import FAILURE_FILE

        os.environ[FAILURE_FILE] = str(failure)
        bentoml.serve(
            "protolens.service.bento:Protolens",
            working_dir=str(home),
            host=address,
            port=settings.port,
            blocking=True,
        )
        if failure.exists():
            raise UserError(failure.read_text(encoding="utf-8"))
