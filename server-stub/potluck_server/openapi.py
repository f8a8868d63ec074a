"""The OpenAPI document, made from the endpoints and the wire's own models."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from potluck import __version__, wire
from potluck.images.signing import SignedList
from potluck_server.api import Endpoint

_TOKEN: list[dict[str, list[str]]] = [{"token": []}]
_ERRORS = {
    401: "The token is unknown or revoked",
    403: "Sign-up is by invitation",
    404: "No image of the project has that part",
    408: "The request arrived too slowly",
    409: "The name is taken, or cannot be used",
    413: "The request is too large",
    422: "The request is malformed",
    426: "The client is too old",
    429: "A limit was reached; wait for Retry-After",
    503: "The coordinator cannot do that now; try again",
}


def _json(model: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}


def _refusals(statuses: list[int]) -> dict[str, Any]:
    problem = _json(wire.Problem)
    return {str(n): {"description": _ERRORS[n], "content": problem} for n in sorted(statuses)}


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
    responses |= _refusals(errors)
    operation: dict[str, Any] = {"summary": endpoint.summary, "responses": responses}
    if endpoint.takes:
        operation["requestBody"] = {"required": True, "content": _json(endpoint.takes)}
    if not endpoint.public:
        operation["security"] = _TOKEN
    return operation


def _image_paths() -> dict[str, Any]:
    def get(summary: str, responses: dict[str, Any], **more: object) -> dict[str, Any]:
        responses |= _refusals([401, 426, 429, 503])
        return {"get": {"summary": summary, "responses": responses, "security": _TOKEN, **more}}

    listed = {
        "200": {"description": "Done", "content": _json(SignedList)},
        "204": {"description": "No unit names an image of its own"},
    }
    sent = {"description": "Done", "content": {"application/octet-stream": {}}}
    digest = {"name": "digest", "in": "path", "required": True, "schema": {"type": "string"}}
    return {
        f"{wire.API}/images": get("List the project's images, signed", listed),
        f"{wire.API}/images/blobs/{{digest}}": get(
            "Download part of an image, or a Range of it",
            {"200": sent, "206": sent, **_refusals([404])},
            parameters=[digest],
        ),
    }


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    models: set[type[BaseModel]] = {
        SignedList,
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
        }
        | _image_paths(),
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
