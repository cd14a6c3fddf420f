"""The errors that the command line reports to the user."""


class InputError(ValueError):
    """Bad input. The message is one line with the cause and the remedy; the command exits with status 2."""


class MethodError(RuntimeError):
    """A method's own code raised or broke the contract. The message holds the traceback or the breach."""
