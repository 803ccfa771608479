"""The built-in recipes, and recipes as TOML files."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from protolens.schemas.errors import UserError, describe
from protolens.schemas.reasoning import Kind
from protolens.schemas.recipe import Recipe
from protolens.training.models.kinds import STAGES


def load_recipe(
    name: str,
    kind: Kind | None,
    height: int | None = None,
    box: float | None = None,
    **changes: object,
) -> Recipe:
    """`name` is fast, paper or a TOML file. Changes that are None are ignored."""
    if name in ("fast", "paper"):
        if kind is None:
            raise UserError("Choose a kind: --model tesnet or --model prototree.")
        fields = STAGES[kind].RECIPES[name].model_dump()
    else:
        try:
            fields = tomllib.loads(Path(name).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UserError(f"--recipe is fast, paper or a TOML file. {name}: {error}") from error
        if kind not in (None, fields.get("kind")):
            raise UserError(f"{name} is a recipe for {fields.get('kind')}, not for {kind}.")
    fields |= {key: value for key, value in changes.items() if value is not None}
    if height is not None:
        if not (fields.get("tree") or {}).get("height"):
            raise UserError("--height is for --model prototree --recipe paper.")
        fields["tree"]["height"] = height
    if box is not None:
        if not fields.get("regions"):
            raise UserError("--box is for a recipe with regions, such as the default.")
        fields["regions"]["box"] = box
    return _checked(name, fields)


def continued_recipe(earlier: Recipe, given: list[str], **changes: object) -> Recipe:
    """`given` names the options that were set, though only the earlier run can decide them."""
    if given:
        raise UserError(f"--from keeps the earlier run's settings, so --{given[0]} cannot change.")
    changed = {key: value for key, value in changes.items() if value is not None}
    return _checked("The earlier run", earlier.model_dump() | changed)


def _checked(name: str, fields: dict[str, Any]) -> Recipe:
    if fields.get("addon") in ("residual", "vocabulary"):
        raise UserError(
            f"{name} has the {fields['addon']} add-on, which is no longer trained, because its "
            "matches are not about likeness. Start from a new file: protolens recipe --model KIND"
        )
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"The recipe is not valid. {describe(error.errors())}") from error


def to_toml(recipe: Recipe) -> str:
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))
