"""`.. namespace:: tinygraph.tensor` documents every name in that module's `__all__`.

Sphinx's autodoc writes the entries for functions and classes. This file adds what it cannot know:
that an elementwise op or a tensor type is called like a function, and how our docstrings are laid
out.
"""

import importlib
import inspect
import re

from sphinx.util.docutils import SphinxDirective

import tinygraph
import tinygraph.tensor as T
from tinygraph.tensor import constructors

FIRST_NAMES = {}  # for each class, the dotted name under which it is described


class Namespace(SphinxDirective):
    required_arguments = 1

    def run(self):
        path = self.arguments[0]
        module = importlib.import_module(path)
        entries = [f".. automodule:: {path}"]
        if module is T:  # 140 constructors follow one rule, which their module states
            entries.append(f".. automodule:: {constructors.__name__}\n   :no-index:")
            entries.append(f".. currentmodule:: {path}")
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if module is T and name in constructors.__all__ and not inspect.isfunction(value):
                continue
            entries.append(entry(path, name, value))
        return self.parse_text_to_nodes("\n\n".join(entries))


def entry(path, name, value):
    if inspect.ismodule(value):
        return ""
    if inspect.isclass(value):
        return class_entry(f"{path}.{name}", value)
    if inspect.isroutine(value):
        return f".. autofunction:: {name}"
    if isinstance(value, T.Elemwise):
        return elementwise_entry(name, value)
    return f".. py:data:: {name}"


def class_entry(dotted_name, value):
    """A class that several namespaces offer is described in full only the first time."""
    name = dotted_name.rpartition(".")[2]
    first_name = FIRST_NAMES.setdefault(value, dotted_name)
    if first_name != dotted_name:
        return f".. py:class:: {name}\n\n   The same as :py:class:`{first_name}`."
    if not value.__module__.startswith("tinygraph"):
        return f".. py:class:: {name}\n\n   The same as `{value.__module__}.{value.__name__}`."
    return f".. autoclass:: {name}\n   :members:"


def elementwise_entry(name, op):
    """An op has no docstring of its own, so its entry is worked out from its row of the table."""
    operands = [T.dscalar(letter) for letter in ("x", "ab", "cab")[op.arity - 1]]
    lines = [
        f".. py:function:: {name}({', '.join(map(str, operands))})",
        "",
        "   Applied to each element, with broadcasting.",
    ]
    if op.latex:
        lines.append(f"   Computes :math:`{op.latex.format(*operands)}`.")
    if op.derivative is None:
        lines.append("   Its gradient is zero.")
        return "\n".join(lines)
    g, y = T.dscalar("g"), T.dscalar("y")
    for operand, gradient in zip(operands, op.derivative(g, y, *operands)):
        if gradient is not None:
            formula = tinygraph.pp(gradient).replace("\n", "")
            lines.append(f"   The gradient for `{operand}` is `{formula}`.")
    lines.append("   There `g` is the gradient of the result `y`.")
    return "\n".join(lines)


def as_restructured_text(app, what, name, value, options, lines):
    """In our docstrings, as in Markdown, what is indented is code and `*` is only a star."""
    paragraphs = []
    for paragraph in "\n".join(lines).split("\n\n"):
        follows_code = bool(paragraphs) and paragraphs[-1].startswith(("::", " "))
        if paragraph.startswith(" "):
            paragraphs.append(paragraph if follows_code else "::\n\n" + paragraph)
        elif paragraph.startswith(">>>"):
            paragraphs.append(paragraph)
        else:
            paragraphs.append(re.sub(r"(`[^`]*`)|([*|]|_\b)", escaped, paragraph))
    lines[:] = "\n\n".join(paragraphs).splitlines() + [""]


def escaped(match):
    code, sign = match.groups()
    return f"\\ {code}\\ " if code else "\\" + sign


def skip_generated_methods(app, what, name, value, skip, options):
    """scikit-learn writes methods such as `set_fit_request` into our estimators."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def setup(app):
    app.add_directive("namespace", Namespace)
    app.connect("autodoc-process-docstring", as_restructured_text)
    app.connect("autodoc-skip-member", skip_generated_methods)
