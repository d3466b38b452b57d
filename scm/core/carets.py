"""Telling a ``^`` that was meant as a power from exclusive or."""

import ast
import re

from cfinv.errors import CfinvError

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_NUMBER = r"(?<![\w.])(?:\d+\.?\d*|\.\d+)"
_BESIDE_A_CARET = re.compile(
    rf"(?<=\^)\s*(-?\s*{_NUMBER})|(?<=\^)\s*\(([-+*/.\d\s]+)\)|({_NUMBER})\s*(?=\^)", re.ASCII
)


def suspect_numbers(text: str) -> set[str]:
    """The numbers, other than 0 and 1, that stand next to a ``^``."""
    found = _BESIDE_A_CARET.findall(_QUOTED.sub("''", text)) if "^" in text else ()
    return {"".join(groups).strip() for groups in found} - {"0", "1"}


def power_or_xor(text: str) -> CfinvError:
    return CfinvError(
        f"^ is exclusive or, but in {text!r:.80} it looks like a power; write a ** b for a power, or "
        "xor(a, b) for exclusive or"
    )


class _CaretsAsCalls(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        is_caret = isinstance(node.op, ast.BitXor)
        return ast.Call(ast.Name("xor"), [node.left, node.right], []) if is_caret else node


def with_xor_calls(tree: ast.expr) -> str:
    """The text of an expression, with ``xor(a, b)`` for each ``a ^ b``."""
    try:
        return ast.unparse(_CaretsAsCalls().visit(tree))
    except RecursionError:
        raise CfinvError("it nests too deep; write xor(a, b) for each ^ beside a number") from None
