"""Finds the source of a user's function and of all the user's code that it imports.

Imports are read from the source, so none of it runs.
"""

import ast
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

MOST_FILES_OF_AN_INSTALLED_PACKAGE = 500


def source_files(import_paths: Iterable[str]) -> list[Path]:
    """Libraries are left out, but not an installed package that `import_paths` name."""
    found: dict[Path, None] = {}
    waiting = [path.replace(":", ".") for path in import_paths]
    for name in waiting:
        found |= dict.fromkeys(_installed_files(name))
    seen = set(waiting)
    while waiting:
        for module, file in _modules_on_the_way(waiting.pop()):
            if file not in found and not _is_installed(file):
                found[file] = None
                imported = sorted(set(_imports(module, file)) - seen)
                seen.update(imported)
                waiting += imported
    return list(found)


def _installed_files(name: str) -> list[Path]:
    """All of a small package, which may be the user's own. Of a library, the named modules."""
    files = [file for _, file in _modules_on_the_way(name) if _is_installed(file)]
    if files and files[0].name == "__init__.py":
        modules = files[0].parent.rglob("*.py")
        package = list(islice(modules, MOST_FILES_OF_AN_INSTALLED_PACKAGE + 1))
        if len(package) <= MOST_FILES_OF_AN_INSTALLED_PACKAGE:
            return sorted(package)
    return files


def _is_installed(file: Path) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return "site-packages" in file.parts or any(map(file.is_relative_to, folders))


def _modules_on_the_way(name: str) -> Iterator[tuple[str, Path]]:
    """For `a.b.c`, each of `a`, `a.b` and `a.b.c` that has a file, as importing it runs them."""
    module, *rest = name.split(".")
    if module in sys.stdlib_module_names or module == "tfx_boost":
        return
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    if spec.origin and Path(spec.origin).is_file():
        yield module, Path(spec.origin)
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    for part in rest:
        module, folders = f"{module}.{part}", [folder / part for folder in folders]
        for stem in folders:
            files = filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py")))
            yield from ((module, file) for file in files)


def _imports(module: str, file: Path) -> Iterator[str]:
    """Every name that the file may import, also within functions and through `import_module`."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # The step that imports it will say what is wrong.
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=source, names=names, level=level):
                above = package.rsplit(".", level - 1)[0] if level else ""
                yield from (".".join(filter(None, [above, source, it.name])) for it in names)
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(str(name)), *_],
            ):
                yield package + name if name.startswith(".") else name
