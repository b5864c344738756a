"""Reads a YAML file into a settings model, naming the line of anything wrong."""

from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from gpuledger.metering.errors import Refusal

Model = TypeVar("Model", bound=BaseModel)


def read_settings(path: Path, model: type[Model]) -> Model:
    try:
        # Every scalar stays text until its field's type reads it, so no number is a float.
        values = yaml.load(path.read_text(), yaml.BaseLoader)
        return model.model_validate(values or {}, context={"folder": path.parent})
    except (OSError, yaml.YAMLError, ValidationError) as error:
        raise Refusal(f"{path}: {error}") from None
