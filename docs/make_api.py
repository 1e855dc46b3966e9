"""Write api.md from the docstrings of the public names: python docs/make_api.py"""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from itertools import pairwise
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = {  # With the names to list, where there is no __all__. A name stands at its first home.
    "flwr_fsm": None,
    "flwr_fsm.strategies": None,
    "flwr_fsm.clients": None,
    "flwr_fsm.clients.attacks": None,
    "flwr_fsm.objectives": None,
    "flwr_fsm.constraints": None,
    "flwr_fsm.valuation": None,
    "flwr_fsm.experiment.select_result": ["Selection"],
    "flwr_fsm.data.catalogue": ["Catalogue"],
    "flwr_fsm.data.layout": ["Layout"],
    "flwr_fsm.data.site": ["load_site"],
    "flwr_fsm.data.site_cache": ["open_site"],
    "flwr_fsm.errors": ["FsmError", "InputError", "QuorumError", "MissingExtraError"],
}


def prose(docstring):
    """Turn a NumPy docstring into Markdown."""
    text = re.sub(r"(?m)^=+ [ =]+\n((?:.+\n)+?)=+ [ =]+$", r"```text\n\1```", docstring or "")
    text = re.sub(r"(?<!`)``(?!`)", "`", text)
    summary, *sections = re.split(r"(?m)^([A-Z][\w ]+)\n-{3,}\n", text)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            body = f"```pycon\n{body.strip()}\n```"
        elif title not in ("Notes", "References"):
            body = "\n".join(map(entry, re.split(r"\n+(?=\S)", body.strip())))
        parts += [f"**{title}**", body.strip()]
    return "\n\n".join(filter(None, parts))


def entry(text):
    head, _, rest = text.partition("\n")
    name, _, kind = head.partition(" : ")
    return f"- `{name}`" + (kind and f" ({kind})") + (rest and f": {' '.join(rest.split())}")


def signature(name, node):
    """Return a call, with defaults as the source writes them."""
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(node.args))})"


def members(node):
    """Yield a line for each documented field, property and public method of a class."""
    for each, after in pairwise([*node.body, None]):
        if isinstance(each, ast.AnnAssign) and isinstance(after, ast.Expr):
            name, text = each.target.id, after.value.value
        elif isinstance(each, ast.FunctionDef) and (text := ast.get_docstring(each)):
            is_property = any("property" in ast.unparse(d) for d in each.decorator_list)
            name = each.name if is_property else signature(each.name, each)
        else:
            continue
        if not name.startswith("_"):
            yield f"- `.{name}`: " + textwrap.indent(prose(inspect.cleandoc(text)), "  ").strip()


def describe(name, thing):
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return f"The names: {', '.join(f'`{key}`' for key in thing)}."
    node = ast.parse(inspect.getsource(thing)).body[0]
    head, listed = name, ""
    if isinstance(node, ast.FunctionDef):
        head = signature(name, node)
    else:
        for each in node.body:
            if getattr(each, "name", "") == "__init__":
                head = signature(name, each)
        if bases := [ast.unparse(base) for base in node.bases if ast.unparse(base)[0] != "_"]:
            head += f"  # extends {', '.join(bases)}"
        listed = "\n".join(members(node))
    call = textwrap.fill(head, 96, subsequent_indent="    ", break_on_hyphens=False)
    parts = [f"```py\n{call}\n```", prose(ast.get_docstring(node))]
    return "\n\n".join(filter(None, [*parts, listed and f"**Members**\n\n{listed}"]))


def render():
    contents, body, seen = [], [], []
    for path, names in MODULES.items():
        module = import_module(path)
        body.append(f"## `{path}`")
        links = []
        for name in names or module.__all__:
            thing = getattr(module, name)
            # A type alias has no docstring of its own.
            ours = getattr(thing, "__module__", "").startswith("flwr_fsm")
            if (ours or isinstance(thing, dict)) and not any(thing is each for each in seen):
                seen.append(thing)
                links.append(f"`{name}`")
                body += [f"### {name}", describe(name, thing)]
        contents.append(f"| [`{path}`](#{path.replace('.', '')}) | {', '.join(links)} |")
    head = "# API reference\n\nWritten from the docstrings by `python docs/make_api.py`."
    table = "\n".join(["| Import from | Names |", "|---|---|", *contents])
    return "\n\n".join([head, table, *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
