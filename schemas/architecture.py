"""How to build the layers of a backbone that came from a Hub repository or a folder."""

from pydantic import JsonValue

from protolens.schemas.base import Record


class Architecture(Record):
    """The arguments of `timm.create_model`, without the source of the weights."""

    name: str
    arguments: dict[str, JsonValue]
    input: dict[str, JsonValue]
