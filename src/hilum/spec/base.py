"""What every block of the spec shares."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel

# A DNS label, so that a name is safe in an object key, a file name and a Kubernetes name.
Name = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]
WITH_DEFAULTS = "with defaults"  # as the context of a dump, it keeps every setting in use


class Block(BaseModel):
    """A block of the spec, written in camelCase as Kubernetes objects are."""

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


class Recipe(Block):
    """A block that enters step keys and model files.

    A setting that `ALWAYS_STORED` does not list is left out of both while it has its default. So a
    new setting changes no key, and its default must go on meaning what Hilum did without it.
    """

    ALWAYS_STORED: ClassVar[str] = ""  # field names, between spaces. A base class's count too

    @classmethod
    def later_settings(cls) -> dict[str, Any]:
        """Return the default of each setting that is stored only if it differs."""
        always = " ".join(vars(base).get("ALWAYS_STORED", "") for base in cls.__mro__).split()
        return {name: f.default for name, f in cls.model_fields.items() if name not in always}

    def _unstored(self) -> set[str]:
        later = self.later_settings()
        return {name for name, default in later.items() if getattr(self, name) == default}

    @model_serializer(mode="wrap")
    def _dump_stored(
        self, dump: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> dict[str, Any]:
        kept = self.later_settings() if info.context == WITH_DEFAULTS else {}
        unstored = {
            key for name in self._unstored() - kept.keys() for key in (name, to_camel(name))
        }
        return {key: value for key, value in dump(self).items() if key not in unstored}
