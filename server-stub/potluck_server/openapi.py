"""The OpenAPI document, made from the endpoints and the wire's own models."""

from collections.abc import Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from potluck import __version__, wire
from potluck.seam import Record
from potluck_server.api import Endpoint

_ERRORS = {
    401: "The token is unknown or revoked",
    403: "Sign-up is by invitation",
    408: "The request arrived too slowly",
    409: "The name is taken, or cannot be used",
    413: "The request is too large",
    422: "The request is malformed",
    426: "The client is too old",
    429: "A limit was reached; wait for Retry-After",
    503: "The coordinator cannot reach its database; try again",
}


def _json(model: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    errors = [429, 503]
    errors += [408, 413, 422] if endpoint.takes else []
    errors += [403, 409] if endpoint.takes is wire.Signup else []
    errors += [] if endpoint.public else [401, 426]
    responses: dict[str, Any] = (
        {"200": {"description": "Done", "content": _json(endpoint.gives)}}
        if endpoint.gives
        else {"204": {"description": "Done"}}
    )
    for status in sorted(errors):
        responses[str(status)] = {"description": _ERRORS[status], "content": _json(wire.Problem)}
    operation: dict[str, Any] = {"summary": endpoint.summary, "responses": responses}
    if endpoint.takes:
        operation["requestBody"] = {"required": True, "content": _json(endpoint.takes)}
    if not endpoint.public:
        operation["security"] = [{"token": []}]
    return operation


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    models: set[type[Record]] = {
        wire.Problem,
        *(m for each in endpoints for m in (each.takes, each.gives) if m),
    }
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Potluck coordinator", "version": __version__},
        "paths": {
            wire.API + each.path: {each.method.lower(): _operation(each)} for each in endpoints
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
