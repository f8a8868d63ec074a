"""What a contract asks for: what Potluck honours, refuses, or leaves to the operator."""

import re
from collections.abc import Iterator

from potluck.records import validate
from potluck.seam import Needs
from potluck.workunit import Problem, WorkContract
from potluck.workunit.contract import escapes

PROGRAMS = ("python", "python3", "pytest", "bash")
"""All that the image holds."""
TRUST = {"untrusted": "anyone", "identified": "invited", "trusted": "trusted"}
EVIDENCE = ("test_output", "artifact_hash")
_CAPABILITY = re.compile(r"(?i)python.*|pytest|unittest|coding|testing")


def unit_id(contract_id: str) -> str:
    return contract_id.replace("/", ".")


def commands(contract: WorkContract) -> list[tuple[str, list[str]]]:
    return [
        (each.id, each.command) for each in contract.validators if each.required and each.command
    ]


def needs(contract: WorkContract) -> Needs:
    """The project's own spending needs no limit here: volunteers' keys pay for everything."""
    resources, failure = contract.requirements.resources, contract.failure_semantics
    wanted = {
        "memory_mb": resources.memory_mb_min + resources.disk_mb_min,  # a sandbox's disk is memory
        "cores": resources.cpu_cores_min,
        "max_attempts": failure.max_attempts if failure.retryable else 1,
        "max_tokens": contract.budget.tokens,
        "max_seconds": contract.budget.wall_seconds,
        "trust": TRUST[contract.security.minimum_worker_trust],
    }
    return validate(Needs, wanted)


def left_to_the_operator(contract: WorkContract) -> list[str]:
    """Requirements that no command checks. Approving a result says that they are met."""
    return [
        *(
            f"the {each.type} validator {each.id!r}"
            for each in contract.validators
            if each.required and not each.command
        ),
        *(
            f"{each.type} evidence"
            for each in contract.evidence_requirements
            if each.required and each.type not in EVIDENCE
        ),
        *(
            f"the condition on {each.work_unit_id}"
            for each in contract.dependencies
            if each.relationship == "requires" and each.condition
        ),
    ]


def refusals(contract: WorkContract) -> Iterator[Problem]:
    permissions, policy = contract.permissions, contract.verification_policy
    resources, security = contract.requirements.resources, contract.security
    rules = [
        ("kind", contract.kind not in ("coding", "testing"), "only coding and testing units run"),
        ("permissions/network", permissions.network != "none", "a sandbox has no network"),
        ("permissions/secrets", permissions.secrets, "volunteers are given no secrets"),
        (
            "permissions/process_execution",
            not permissions.process_execution,
            "must be true, since volunteers run the validators",
        ),
        (
            "security/data_classification",
            security.data_classification != "public",
            "volunteers, their models and the corpus all see a unit, so it must be public",
        ),
        (
            "security/minimum_worker_trust",
            security.minimum_worker_trust not in TRUST,
            "no volunteer's machine is attested",
        ),
        (
            "requirements/resources",
            resources.gpu == "required"
            or (resources.gpu == "none" and resources.accelerator_capabilities),
            "a sandbox has no GPU or other accelerator",
        ),
        (
            "verification_policy",
            policy.strategy != "all_required" or policy.minimum_independent_verifiers > 1,
            "only all_required is supported, with the coordinator as the one independent verifier",
        ),
        ("validators", not commands(contract), "no required validator has a command to run"),
        (
            "constraints/allowed_paths",
            not (contract.constraints.allowed_paths and permissions.filesystem_write),
            "this, or permissions/filesystem_write, lets no file be changed",
        ),
        ("budget/wall_seconds", contract.budget.wall_seconds == 0, "allows no time"),
    ]
    yield from (Problem(path, message) for path, is_broken, message in rules if is_broken)
    for index, path in enumerate(contract.constraints.allowed_paths):
        if escapes(path):
            yield Problem(f"constraints/allowed_paths/{index}", f"{path!r} leaves the repository")
    for index, path in enumerate(contract.constraints.forbidden_paths):
        if escapes(path.lstrip("/")) or "\\" in path:
            yield Problem(f"constraints/forbidden_paths/{index}", f"{path!r} would match no file")
    for index, capability in enumerate(contract.requirements.capabilities):
        if not _CAPABILITY.fullmatch(capability):
            message = f"volunteers offer Python, and not {capability!r}"
            yield Problem(f"requirements/capabilities/{index}", message)
    for index, validator in enumerate(contract.validators):
        if validator.required and validator.command and validator.command[0] not in PROGRAMS:
            message = f"the image has no {validator.command[0]!r}, only {', '.join(PROGRAMS)}"
            yield Problem(f"validators/{index}/command", message)
    for index, output in enumerate(contract.outputs):
        if output.type not in ("patch", "file", "test_result"):
            yield Problem(f"outputs/{index}", f"volunteers return a patch, and no {output.type}")
    for index, each in enumerate(contract.inputs):
        if each.type not in ("file", "json", "directory", "text"):
            yield Problem(f"inputs/{index}", f"nothing is fetched, so {each.type} inputs cannot be")
        elif each.type != "text" and escapes(each.locator):
            yield Problem(f"inputs/{index}", f"{each.locator!r} leaves the repository")
        elif each.type == "directory" and each.digest:
            yield Problem(f"inputs/{index}/digest", "a folder has no defined digest")
