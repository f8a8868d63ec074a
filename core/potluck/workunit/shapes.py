"""Field types that mean in pydantic exactly what they mean in JSON Schema."""

import math
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from potluck.workunit.problems import DocumentError, Problem

Item = TypeVar("Item")


class Shape(BaseModel):
    model_config = ConfigDict(
        strict=True, frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )


def _bounded(kind: str, minimum: int, maximum: float = math.inf) -> GetPydanticSchema:
    """`2.0` is an integer and `true` is not. Each keeps its type, since reports show it."""

    def check(value: Any) -> Any:
        if type(value) is not int:
            if type(value) is not float or not math.isfinite(value):
                raise ValueError(f"must be a finite {kind}")
            if kind == "integer" and not value.is_integer():
                raise ValueError("must be an integer")
        if not minimum <= value <= maximum:
            limit = f"at least {minimum}" if value < minimum else f"at most {maximum}"
            raise ValueError(f"must be {limit}")
        return value

    schema = {"type": kind, "minimum": minimum} | (
        {"maximum": maximum} if maximum < math.inf else {}
    )
    return GetPydanticSchema(
        lambda _, handler: handler(Annotated[Any, PlainValidator(check), WithJsonSchema(schema)])
    )


def _distinct(items: list[str]) -> list[str]:
    if len(set(items)) < len(items):
        raise ValueError("must not hold the same item twice")
    return items


Count = Annotated[int, _bounded("integer", 0)]
Positive = Annotated[int, _bounded("integer", 1)]
Amount = Annotated[float, _bounded("number", 0)]
Probability = Annotated[float, _bounded("number", 0, 1)]
Text = Annotated[str, Field(min_length=1)]
Some = Annotated[list[Item], Field(min_length=1)]
Distinct = Annotated[
    list[Item], AfterValidator(_distinct), Field(json_schema_extra={"uniqueItems": True})
]
Omissible = Annotated[
    Item | None, GetPydanticSchema(lambda source, handler: dict(handler(source))["schema"])
]
"""None when it is left out. It cannot be written as `null`."""

_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be an array",
}


def parse[Shaped: Shape](
    shape: type[Shaped], document: object, error: type[DocumentError]
) -> Shaped:
    """Raise `error` with every problem."""
    try:
        return shape.model_validate(document)
    except ValidationError as invalid:
        raise error(
            Problem(
                "/".join(map(str, each["loc"])),
                _MESSAGES.get(each["type"])
                or each["msg"].removeprefix("Value error, ").replace("Input should", "must"),
            )
            for each in invalid.errors(include_url=False, include_input=False)
        ) from None


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # a default would invite filling it in

    def field_title_should_be_set(self, schema: CoreSchema | Any) -> bool:
        return False


def json_schema(shape: type[Shape]) -> dict[str, Any]:
    generated = shape.model_json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **generated}
