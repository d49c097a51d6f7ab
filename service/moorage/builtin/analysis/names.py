"""Reads names out of syntax nodes."""

from collections.abc import Iterator

from tree_sitter import Node

from moorage.builtin.errors import shorten


def text_of(node: Node) -> str:
    return shorten(" ".join((node.text or b"").decode(errors="replace").split()))


def name_in(node: Node) -> Node:
    """C and C++ wrap a name in declarators, as in `*(*name(int))(void)`. Other names are left as they are."""
    while node.type.endswith("_declarator") and node.named_child_count:
        node = node.child_by_field_name("declarator") or node.named_children[-(node.type == "reference_declarator")]
    return node


def use_paths(tree: Node) -> Iterator[str]:
    """Every path in a Rust use tree: `a::{b, c::*}` gives `a::b` and `a::c::*`."""
    waiting = [("", tree)]
    while waiting:
        prefix, node = waiting.pop()
        path, members = node.child_by_field_name("path"), node.child_by_field_name("list")
        if node.type == "use_list":
            waiting += [(prefix, child) for child in reversed(node.named_children) if not child.is_extra]
        elif members:
            waiting.append((f"{prefix}{text_of(path)}::" if path else prefix, members))
        elif node.type == "use_as_clause" and path:
            waiting.append((prefix, path))
        else:
            yield shorten(prefix + text_of(node)).removesuffix("::self")
