"""What Systole raises. A file that cannot be read or written raises an OSError."""


class SystoleError(Exception):
    """The base of the others. On its own, a failure of the simulator or of an outside tool."""


class InputError(SystoleError, ValueError):
    """A spec, a model, data or an option is wrong."""


class DoesNotFitError(InputError):
    """No design stays within the multipliers or the chip, or reaches the frame rate."""


class CheckFailedError(SystoleError):
    """Fixed point does not follow float, the hardware differs from the reference, or a build's files were edited."""
