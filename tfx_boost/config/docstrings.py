"""What a section's source says of its fields."""

import ast
import inspect
import itertools


def field_docstrings(section: type) -> dict[str, str]:
    """pydantic can read these too, but would do it in every run, for half a second."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = text
    return found
