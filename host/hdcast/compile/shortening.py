"""Makes a module quick for MicroPython to import, which spends 9,000 cycles on each name in it.

The .mpy format refers to a fixed list of common names by number, at no cost. So the module's own
names are replaced by those, where its users cannot tell.
"""

import ast
from collections.abc import Collection

_FREE_NAMES = """
    abs all any args bool builtins bytecode callable chr clear close copy count dict dir divmod
    endswith eval exec find from_bytes get globals hash id insert isalpha isdigit isinstance
    islower isspace issubclass isupper items iter join key keys list little locals lower lstrip
    main map next object ord pop popitem pow print readline remove replace repr reverse rfind
    rindex round rsplit send sep set setattr setdefault sort sorted split startswith strip sum
    throw to_bytes type update upper value values zip
""".split()
_ON_THE_HOST = "sys.implementation.name != 'micropython'"
_NAME_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}


def shortened(source: str, public: Collection[str]) -> str:
    """Rename private names, top-level ones not in `public`, and all but constructors' arguments."""
    module = ast.parse(source)
    for at, statement in reversed(list(enumerate(module.body))):
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == _ON_THE_HOST:
            module.body[at : at + 1] = statement.orelse
    places = [
        (node, _NAME_FIELDS[type(node)]) for node in ast.walk(module) if type(node) in _NAME_FIELDS
    ]
    names = {getattr(node, field) for node, field in places}
    own = {name for name in names if name.startswith("_") and not name.endswith("__")}
    constants: set[str] = set()
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef):
            own.add(statement.name)
        elif isinstance(statement, ast.Assign):
            is_constant = ast.unparse(statement.value).startswith("const(")
            (constants if is_constant else own).add(ast.unparse(statement.targets[0]))
    own |= {node.arg for node, _ in places if isinstance(node, ast.arg)}
    for node, _ in places:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            own -= {argument.arg for argument in node.args.args}
        elif isinstance(node, ast.Attribute) and not node.attr.startswith("_"):
            own.discard(node.attr)  # it may be another object's
    free = [name for name in _FREE_NAMES if name not in names]
    renamed = dict(zip(sorted(own - constants - set(public)), free, strict=False))
    # A constant that starts with an underscore leaves no name behind.
    renamed |= {name: f"_{name}" for name in constants - set(public)}
    for node, field in places:
        setattr(node, field, renamed.get(getattr(node, field), getattr(node, field)))
    return ast.unparse(module)
