"""The command line: a thin layer over the public API.

Modules that load numpy or pydantic are imported inside functions, so that `dcm --help` starts quickly.
"""

from dcm.cli.process import configure_process


def main() -> None:
    with configure_process():
        # Imported here, so that Ctrl-C is already handled. Importing a module registers its commands.
        from dcm.cli import commands, feed, follow, live, proofs, reports, stake, sweeps  # noqa: F401
        from dcm.cli.app import run_app

        run_app()
