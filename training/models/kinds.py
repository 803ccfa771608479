"""The stages of each kind of model."""

from protolens.schemas.reasoning import Kind
from protolens.training.models.prototree.stages import TreeStages
from protolens.training.models.stages import Stages
from protolens.training.models.tesnet.stages import TesNetStages

STAGES: dict[Kind, type[Stages]] = {"tesnet": TesNetStages, "prototree": TreeStages}
