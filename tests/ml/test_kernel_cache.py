import ast
from importlib.util import find_spec
from pathlib import Path

from woodlot.compute.cache import kernel_sources

DECORATORS = {"kernel", "inner", "inline", "view", "instruction"}


def modules_compiled_in(path):
    """The files from which this one's kernels take functions or constants."""
    tree = ast.parse(path.read_text())
    kernels = [
        node
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and DECORATORS & set(map(ast.unparse, node.decorator_list))
    ]
    statements = [statement for function in kernels for statement in function.body]
    used = {node.id for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("woodlot."):
            for name in used & {alias.asname or alias.name for alias in node.names}:
                is_package = find_spec(node.module).submodule_search_locations
                yield Path(find_spec(f"{node.module}.{name}" if is_package else node.module).origin)


def test_an_edit_to_anything_that_a_kernel_uses_renews_the_cache():
    sources = kernel_sources()
    compiled_in = {module for path in sources for module in modules_compiled_in(path)}
    assert len(compiled_in) > 20
    assert compiled_in <= set(sources)
