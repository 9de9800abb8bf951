"""Faults in what a user gave us. Each message is one line that names the input and the cause."""


class InputError(ValueError):
    """The input was refused."""


class DamagedInputError(InputError):
    """The input is damaged part-way. Everything readable came before this error."""


def reason(error: BaseException) -> str:
    """A library's error as a short phrase, without its repeat of the file name."""
    text = str(getattr(error, "strerror", None) or error).strip() or type(error).__name__
    return text.splitlines()[0]
