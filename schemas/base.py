"""The base of every stored or sent record."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from protolens.schemas.errors import UserError, describe


class Record(BaseModel):
    """Immutable, and strict about keys, so that a misspelt one is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_versioned[Stored: Record](path: Path, record: type[Stored], supported: int) -> Stored:
    """Read a JSON file, refusing a newer `format_version` before its fields can confuse."""
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version > supported:
            raise UserError(
                f"{path} has format version {version}, and this Protolens reads up to "
                f"{supported}. Upgrade Protolens."
            )
        return record.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {describe(error.errors())}") from error
    except RecursionError:
        raise UserError(f"{path} is damaged: it is nested too deeply.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from error
