"""A contract inside an A2A message or an MCP tool call, as IDKMesh's binding v0.1 lays them out."""

import base64
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from potluck.errors import InputError
from potluck.text import shorten
from potluck.workunit.canonical import canonical_json, digest, parse_json
from potluck.workunit.contract import read_contract
from potluck.workunit.problems import BindingError, DocumentError, Problem

A2A_VERSION = "1.0"
A2A_EXTENSION = "https://idkmesh.org/extensions/work-contract/v0.1"
MCP_VERSION = "2026-07-28"
MCP_EXTENSION = "org.idkmesh/work-contract"
MCP_TOOL = "idkmesh.execute_work_unit"

Json = dict[str, Any]
Place = tuple[str | int, ...]

_MCP = "io.modelcontextprotocol/"
_PARTS = ("request", "message", "parts")
_ARGUMENTS = ("request", "params", "arguments")
_META = ("request", "params", "_meta")
_UNBOUND: set[Place] = {
    # A sender may choose these, and `_a2a_problems` checks those that may hold more than ours.
    _PARTS,
    ("extensions",),
    ("serviceParameters", "A2A-Extensions"),
    ("request", "message", "extensions"),
    ("request", "configuration"),
    ("request", "id"),
    (*_ARGUMENTS, "workUnit"),
    (*_META, f"{_MCP}clientInfo"),
    (*_META, f"{_MCP}clientCapabilities", "extensions", MCP_EXTENSION, "asyncTaskMode"),
}


class Protocol(StrEnum):
    A2A = "a2a"
    MCP = "mcp"


def wrap(document: Json, protocol: str) -> Json:
    """Put a valid contract in an envelope."""
    read_contract(document)
    return _envelope(_payload(document), Protocol(protocol))


def _payload(document: Json) -> Json:
    return {"schemaVersion": "0.1", "workUnitDigest": digest(document), "workUnit": document}


def _envelope(payload: Json, protocol: Protocol) -> Json:
    request_id = "idkmesh-" + payload["workUnitDigest"].removeprefix("sha256:")[:24]
    return (_a2a if protocol is Protocol.A2A else _mcp)(payload, request_id)


def _a2a(payload: Json, request_id: str) -> Json:
    # A `data` part would pass through protobuf, which turns 1 into 1.0 and so breaks the digest.
    raw = base64.b64encode(canonical_json(payload)).decode()
    return {
        "protocol": "a2a",
        "protocolVersion": A2A_VERSION,
        "extensions": [A2A_EXTENSION],
        "serviceParameters": {"A2A-Version": A2A_VERSION, "A2A-Extensions": A2A_EXTENSION},
        "request": {
            "message": {
                "messageId": request_id,
                "role": "ROLE_USER",
                "extensions": [A2A_EXTENSION],
                "parts": [
                    {"text": payload["workUnit"]["objective"], "mediaType": "text/plain"},
                    {"raw": raw, "mediaType": "application/json"},
                ],
            },
            "configuration": {
                "acceptedOutputModes": ["application/json", "text/plain", "text/x-diff"]
            },
            "metadata": {
                "idkmeshWorkUnitId": payload["workUnit"]["id"],
                "idkmeshWorkUnitDigest": payload["workUnitDigest"],
                "idkmeshExtension": A2A_EXTENSION,
            },
        },
    }


def _mcp(payload: Json, request_id: str) -> Json:
    capability = {"version": "0.1", "asyncTaskMode": f"unsupported-for-{MCP_VERSION}"}
    meta = {
        f"{_MCP}protocolVersion": MCP_VERSION,
        f"{_MCP}clientInfo": {"name": "idkmesh", "version": "0.1"},
        f"{_MCP}clientCapabilities": {"extensions": {MCP_EXTENSION: capability}},
        MCP_EXTENSION: {
            "workUnitId": payload["workUnit"]["id"],
            "workUnitDigest": payload["workUnitDigest"],
        },
    }
    return {
        "protocol": "mcp",
        "protocolVersion": MCP_VERSION,
        "headers": {
            "MCP-Protocol-Version": MCP_VERSION,
            "Mcp-Method": "tools/call",
            "Mcp-Name": MCP_TOOL,
        },
        "request": {
            "jsonrpc": "2.0",
            "id": request_id,
            "method": "tools/call",
            "params": {"name": MCP_TOOL, "arguments": payload, "_meta": meta},
        },
    }


def is_envelope(document: object) -> bool:
    return isinstance(document, dict) and "protocol" in document


def unwrap(envelope: object) -> Json:
    """Return the contract exactly as it was wrapped, or raise BindingError.

    The envelope is made again from the contract inside it, and the two must agree.
    """
    if (protocol := _at(envelope, ("protocol",))) not in list(Protocol):
        raise _refusal(("protocol",), 'must be "a2a" or "mcp"')
    is_a2a = protocol == Protocol.A2A
    place, payload = _a2a_payload(envelope) if is_a2a else (_ARGUMENTS, _at(envelope, _ARGUMENTS))
    document: Json = _at(payload, ("workUnit",))
    try:
        read_contract(document)
        expected = _payload(document)
    except DocumentError as error:
        inside = _path((*place, "workUnit"))
        raise BindingError(
            Problem(f"{inside}/{each.path}".removesuffix("/"), each.message)
            for each in error.problems
        ) from None
    except InputError as error:
        raise _refusal(place, str(error)) from None
    if payload.get("workUnitDigest") != expected["workUnitDigest"]:
        raise _refusal(
            (*place, "workUnitDigest"),
            "is not the digest of the unit, so one of them was altered (even 1.0 to 1 counts)",
        )
    problems = list(_differences(_envelope(expected, Protocol(protocol)), envelope, ()))
    if is_a2a:
        problems += _differences("0.1", payload.get("schemaVersion"), (*place, "schemaVersion"))
        problems += _a2a_problems(envelope, document["objective"])
    if problems:
        raise BindingError(problems)
    return document


def _at(value: Any, place: Place) -> Any:
    for key in place:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _path(place: Place) -> str:
    return "/".join(map(str, place))


def _refusal(place: Place, message: str) -> BindingError:
    return BindingError([Problem(_path(place), message)])


def _differences(expected: object, found: object, place: Place) -> Iterator[Problem]:
    if place in _UNBOUND:
        return
    if isinstance(expected, dict):
        for key, value in expected.items():
            yield from _differences(value, _at(found, (key,)), (*place, key))
    elif found != expected:
        yield Problem(_path(place), f"must be {shorten(repr(expected), 200)}")


def _a2a_payload(envelope: object) -> tuple[Place, Any]:
    parts = _at(envelope, _PARTS)
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise _refusal(_PARTS, "must be an array of objects")
    found: list[tuple[Place, Any]] = []
    for index, part in enumerate(parts):
        found.append(((*_PARTS, index, "data"), part.get("data")))
        if "raw" in part:
            place = (*_PARTS, index, "raw")
            try:
                text = base64.b64decode(part["raw"], validate=True).decode()
                found.append((place, parse_json(text, "its content")))
            except (ValueError, TypeError, InputError) as error:
                if part.get("mediaType", "application/json") == "application/json":
                    raise _refusal(place, f"must be base64 of JSON: {error}") from None
    payloads = [each for each in found if isinstance(each[1], dict) and "workUnit" in each[1]]
    if len(payloads) != 1:
        raise _refusal(_PARTS, f"exactly one part must hold a workUnit, and {len(payloads)} do")
    return payloads[0]


def _a2a_problems(envelope: object, objective: str) -> Iterator[Problem]:
    header = ("serviceParameters", "A2A-Extensions")
    for place in (header, ("extensions",), ("request", "message", "extensions")):
        named = _at(envelope, place)
        if place == header:
            named = isinstance(named, str) and [name.strip() for name in named.split(",")]
        if not isinstance(named, list) or A2A_EXTENSION not in named:
            yield Problem(_path(place), f"must include {A2A_EXTENSION}")
    if [part["text"] for part in _at(envelope, _PARTS) if "text" in part] != [objective]:
        yield Problem(_path(_PARTS), "must have exactly one text part, equal to the objective")


def completion(state: str) -> dict[str, str]:
    """What a protocol's task state means. That a worker has finished accepts nothing."""
    is_done = state in ("completed", "TASK_STATE_COMPLETED")
    return {
        "execution_status": "succeeded" if is_done else "not_succeeded",
        "acceptance_status": "pending_verification",
    }
