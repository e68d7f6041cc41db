"""What every block of the spec shares."""

from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

# A DNS label, so that a name is safe in an object key, a file name and a Kubernetes name.
Name = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]


class Block(BaseModel):
    """Written in camelCase, as Kubernetes objects are."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        frozen=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        valid = [to_camel(name) for name in cls.model_fields]
        for key in given:
            if key not in valid and key not in cls.model_fields:
                nearest = get_close_matches(to_camel(str(key)), valid, n=1, cutoff=0)[0]
                raise ValueError(
                    f"unknown key '{key}'; the nearest valid one is '{nearest}' "
                    f"(valid here: {', '.join(valid)})"
                )
            if key not in valid and to_camel(key) in given:
                raise ValueError(f"'{key}' and '{to_camel(key)}' are one setting; keep the second")
        return given
