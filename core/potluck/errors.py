"""Every error that Potluck raises on purpose. Each message names its cause for a person."""


class PotluckError(Exception):
    """The command line prints the message and exits with `exit_code`."""

    exit_code = 3


class InputError(PotluckError):
    """A file, setting or argument is wrong, and trying again will not help."""

    exit_code = 2


class InfrastructureError(PotluckError):
    """Something that Potluck relies on failed. This is never a verdict on a unit or a volunteer."""


class ImageError(InfrastructureError):
    """A sandbox image cannot be built, found or trusted."""


class SandboxError(InfrastructureError):
    """A sandbox cannot start, or broke."""


class CoordinatorError(InfrastructureError):
    """The coordinator cannot be reached, or refuses this client."""


class ProviderError(InfrastructureError):
    """The model gave no usable reply."""


class LimitError(PotluckError):
    """A sandboxed program passed its time, memory or output limit. The outcome is `limit`."""

    exit_code = 1
