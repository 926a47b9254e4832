"""Compiles the translation catalogs whenever the package is built or installed, so that nobody needs gettext."""

from pathlib import Path

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent.parent


def compile_catalogs() -> None:
    for source in [*ROOT.glob("kandev/locale/*/*/*.po"), *ROOT.glob("*/kandev_*/locale/*/*/*.po")]:
        with source.open("rb") as text, source.with_suffix(".mo").open("wb") as compiled:
            write_mo(compiled, read_po(text))


class CatalogHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        compile_catalogs()


if __name__ == "__main__":
    compile_catalogs()
