"""Creating a timm model from a plain name, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`."""

import json
import logging
from typing import Any

import timm
from huggingface_hub import constants as hub

from protolens.schemas.architecture import Architecture
from protolens.schemas.errors import UserError

# Some mirrors set the hub's timeout to years, which overflows in its HTTP client.
hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, 24 * 3600)

_INPUT_KEYS = ("input_size", "fixed_input_size", "mean", "std")


def create_model(
    name: str, size: int, pretrained: bool, stored: Architecture | None = None
) -> tuple[Any, Architecture | None]:
    """The model and, unless timm knows it by name, what builds its layers without its source."""
    source = _checked_source(name)
    # Without a network it would log each of its dozen tries.
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)
    try:
        if stored and not pretrained:
            options: dict[str, Any] = {"pretrained_cfg": stored.input, **stored.arguments}
            options |= {"img_size": size} if "img_size" in options else {}
            return timm.create_model(stored.name, **options), stored
        options = timm.models.resolve_model_input_args(name)
        plain, config = options.pop("model_name"), options.pop("pretrained_cfg")
        options["num_classes"] = 0
        if config.get("fixed_input_size"):
            options["img_size"] = size
        model = timm.create_model(plain, pretrained, config, **options)
    except Exception as error:  # The hub's client and timm's models raise many types.
        online = source == "hf-hub" or (pretrained and not source)
        hint = " Its first use needs a connection to huggingface.co, or a copy in HF_HOME."
        cause = str(error).partition("\n")[0] or repr(error)
        raise UserError(
            f"The backbone {name} could not be loaded.{hint * online} The cause: {cause}"
        ) from error
    if not source:
        return model, None
    options.pop("pretrained_model_args", None)
    shape = {key: config[key] for key in _INPUT_KEYS}
    fields = {"name": plain, "arguments": options, "input": shape}
    return model, Architecture.model_validate_json(json.dumps(fields))


def _checked_source(name: str) -> str | None:
    try:
        source, plain = timm.models.parse_model_name(name)
    except ValueError as error:
        raise UserError(str(error)) from None
    if source:
        return source
    if not timm.is_model(plain):
        raise UserError(f"timm has no model named {name!r}. `timm.list_models()` lists them.")
    family, _, tag = plain.partition(".")
    try:
        config = timm.models.get_pretrained_cfg(plain)
    except RuntimeError:
        config = None
    if tag and config is None:
        known = timm.list_pretrained(f"{family}.*")
        raise UserError(f"timm has no weights named {name}. It has: {', '.join(known) or 'none'}.")
    return None
