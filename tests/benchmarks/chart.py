"""Draws docs/performance.svg from the tables of docs/performance.md: python -m tests.benchmarks.chart

A table is drawn if it has a column `Moorage`, under the heading above it. The cells left of that column name a row,
and the empty ones that a row begins with repeat those above. A lead is a cell such as `2.08x` or `265 (2.96x)`, bold
or not. A bar shows the least lead of the rows with its name, which is that over the best peer.
"""

import math
import re
import sys
from html import escape
from itertools import takewhile
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/performance.md"
LEAD = re.compile(r"(?:^|\()(\d+(?:\.\d+)?)x\)?$")
GOAL = 2
WIDTH, LEFT, RIGHT, TOP, LINE = 860, 400, 800, 76, 20
# It has its own background, as a page's theme need not be the one that the browser reports.
STYLE = """
svg { --page: #fff; --text: #1f2328; --grid: #d1d9e0; --met: #0969da; --short: #8c959f; --lost: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --page: #0d1117; --text: #e6edf3; --grid: #3d444d; --met: #4493f8; --short: #768390; --lost: #f0883e }
}
text { font: 12px system-ui, sans-serif; fill: var(--text); dominant-baseline: middle }
.heading { font-weight: 600; font-size: 13px }
.figure { paint-order: stroke; stroke: var(--page); stroke-width: 5px }
.page { fill: var(--page) } .met { fill: var(--met) } .short { fill: var(--short) } .lost { fill: var(--lost) }
.grid { stroke: var(--grid) } .goal { stroke: var(--text); stroke-dasharray: 4 3 }
"""
TITLE = "Moorage's lead over the best peer"
LEGEND = {"met": f"{GOAL}x or more", "short": f"1x to {GOAL}x", "lost": "Behind"}


def read_leads(page):
    """{heading: {a row's name: its lead}}, in the page's order."""
    sections, heading, heads, names = {}, "", None, []
    for line in page.splitlines():
        if not line.startswith("|"):
            heading, heads = line.lstrip("# ") if line.startswith("#") else heading, None
            continue
        cells = [re.sub("[*`]", "", cell).strip() for cell in line.strip().removesuffix("|").split("|")[1:]]
        if heads is None:
            heads, names = cells, []
        elif "Moorage" in heads:
            ours = heads.index("Moorage")
            repeated = len(list(takewhile(lambda cell: not cell, cells[:ours])))
            names = names[:repeated] + cells[repeated:ours]
            for found in filter(None, map(LEAD.search, cells[ours:])):
                leads, name = sections.setdefault(heading, {}), ", ".join(filter(None, names))
                leads[name] = min(float(found[1]), leads.get(name, math.inf))
    return sections


def text(x, y, words, anchor="start", kind="label"):
    return f'<text class="{kind}" x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(kind, one_end, other_end, y):
    x, width = min(one_end, other_end), max(1, abs(other_end - one_end))
    return f'<rect class="{kind}" x="{x:.1f}" y="{y - 6}" width="{width:.1f}" height="12"/>'


def draw(sections):
    """Bars start at 1x on a logarithmic axis, so that half as fast is as long as twice as fast."""
    powers = [math.log2(lead) for leads in sections.values() for lead in (*leads.values(), 1, GOAL)]
    least, most = math.floor(min(powers)), math.ceil(max(powers))

    def place(lead):
        return LEFT + (math.log2(lead) - least) / (most - least) * (RIGHT - LEFT)

    rows, y = [], TOP
    for heading, leads in sections.items():
        rows.append(text(16, y, heading, kind="heading"))
        for name, lead in leads.items():
            y += LINE
            rows.append(text(28, y, name))
            rows.append(bar("met" if lead >= GOAL else "short" if lead >= 1 else "lost", place(1), place(lead), y))
            rows.append(text(place(max(1, lead)) + 6, y, f"{lead:.{2 if lead < 10 else 1}f}x", kind="figure"))
        y += LINE * 3 // 2

    frame = [text(16, 22, f"{TITLE}, on a logarithmic scale", kind="heading")]
    for number, (kind, meaning) in enumerate(LEGEND.items()):
        x = RIGHT - 260 + number * 100
        frame += [bar(kind, x, x + 12, 22), text(x + 18, 22, meaning)]
    for tick in sorted({GOAL, *(2**power for power in range(least, most + 1))}):
        x, kind, words = place(tick), *(("goal", f"{tick}x, the goal") if tick == GOAL else ("grid", f"{tick:g}x"))
        frame.append(f'<path class="{kind}" d="M{x:.1f} {TOP - 10}V{y - LINE}"/>')
        frame.append(text(x, TOP - 22, words, "middle"))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" role="img">',
        f"<title>{TITLE}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="page" width="{WIDTH}" height="{y}" rx="6"/>',
        *frame,
        *rows,
        "</svg>\n",
    ]
    return "\n".join(lines)


def main():
    if not (sections := read_leads(PAGE.read_text())):
        sys.exit(f"{PAGE} has no table with a column `Moorage` and a lead such as `2.08x`.")
    PAGE.with_suffix(".svg").write_text(draw(sections))
    print(f"Drew {sum(map(len, sections.values()))} bars in {PAGE.with_suffix('.svg')}.")


if __name__ == "__main__":
    main()
