"""Generates the trees, and knows the right answers about them."""

import random
import shutil
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

NEEDLE = "harbour_light"
COMMON = "return"
REAL_FILE = "real/wrapping.py"

_PYTHON = '''
def {name}(items, limit={number}):
    """Adds up the items that are within the limit."""
    total = 0
    for item in items:
        if item.weight > limit and not item.exempt:
            continue
        total += item.price * {number} if item.taxed else item.price
    return total

'''
_TYPESCRIPT = """
export function {name}(items: Item[], limit = {number}): number {{
  let total = 0;
  for (const item of items) {{
    // Heavy items ship apart.
    if (item.weight > limit && !item.exempt) continue;
    total += item.taxed ? item.price * {number} : item.price;
  }}
  return total;
}}
"""
_PROSE = "\n## {name}\n\nOrders above {number} kilograms ship apart, and the customer may return them within a month.\n"
_KINDS = [("py", _PYTHON)] * 2 + [("ts", _TYPESCRIPT)] + [("md", _PROSE)] * 2


@dataclass
class Tree:
    root: Path
    files: list[str] = field(default_factory=list)
    needles: set[str] = field(default_factory=set)
    """The files that hold NEEDLE, once each."""
    rare: set[str] = field(default_factory=set)
    """The files that end in .proto."""

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)
        self.files.append(path)


def generate(root, count):
    """`count` files, ten to a folder and three folders deep. Three in five are source code."""
    tree, chance = Tree(root), random.Random(count)
    tree.write(".gitignore", "__pycache__/\n*.pyc\nnode_modules/\n/dist\n*.log\n!keep.log\n")
    tree.write(REAL_FILE, "")
    shutil.copy(textwrap.__file__, root / REAL_FILE)
    marked = set(chance.sample(range(count - 9), 7))
    modules = ["os"]
    for number in range(count - 9):
        folder = f"area{number // 1000}/part{number // 100 % 10}/unit{number // 10 % 10}"
        extension, template = _KINDS[number % len(_KINDS)]
        path = f"{folder}/file{number}.{extension}"
        text = "".join(template.format(name=f"sum_{number}_{n}", number=n) for n in range(chance.randint(2, 14)))
        if extension == "py":
            text = "".join(f"import {name}\n" for name in ["requests", *chance.choices(modules, k=3)]) + text
            modules.append(path.removesuffix(".py").replace("/", "."))
        if number in marked:
            text += f"{NEEDLE} = {number}\n"
            tree.needles.add(path)
            tree.rare.add(f"{folder}/api{number}.proto")
        tree.write(path, text)
    for path in tree.rare:
        tree.write(path, 'syntax = "proto3";\n')
    return tree
