"""The built-in scenarios. The first line of each file is its description."""

from pathlib import Path

from dcm.errors import InputError, describe_unknown_name

_BUILTIN_DIRECTORY = Path(__file__).parent / "builtin"


def builtins() -> dict[str, str]:
    """The description of each built-in scenario, by name."""
    paths = sorted(_BUILTIN_DIRECTORY.glob("*.toml"))
    return {path.stem: path.read_text("utf-8").partition("\n")[0].removeprefix("# ") for path in paths}


def read_builtin(name: str) -> bytes:
    if name not in builtins():
        raise InputError(describe_unknown_name("built-in scenario", name, builtins()))
    return (_BUILTIN_DIRECTORY / f"{name}.toml").read_bytes()


def init(name: str, file: str | Path | None = None) -> Path:
    """Write a built-in scenario, with its comments, to a new file: by default NAME.toml."""
    content, path = read_builtin(name), Path(file or f"{name}.toml")
    try:
        with path.open("xb") as stream:
            stream.write(content)
    except FileExistsError:
        raise InputError(f"{path} exists already: name another file") from None
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}") from None
    return path
