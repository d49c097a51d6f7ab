"""The chart says what the tables say."""

from xml.etree import ElementTree

from tests.benchmarks.chart import draw, read_leads

PAGE = """
## Calls

| Call | Era | Moorage | One peer | Another |
|---|---|--:|--:|--:|
| Tiny | old | 90 | 270 (3.00x) | 45 (**0.50x**) |
| | new | 100 | 200 (2.00x) | |
| `a<b` | | 100 | 1,250 (12.5x) | |

## Starting

| What | Moorage | Peer | Lead |
|---|--:|--:|--:|
| A server | 500 | 900, one peer | 1.80x |
| | | 750, another | **1.50x** |

| Not a comparison | Ratio |
|---|--:|
| Growth | 9.00x |
"""


def test_a_row_has_its_lead_over_the_best_peer():
    assert read_leads(PAGE) == {"Calls": {"Tiny, old": 0.5, "Tiny, new": 2, "a<b": 12.5}, "Starting": {"A server": 1.5}}


def test_a_bar_of_2x_ends_at_the_goal_and_a_loss_points_the_other_way():
    chart = ElementTree.fromstring(draw(read_leads(PAGE)))
    bars = chart.findall("{*}rect")[-4:]
    assert [bar.get("class") for bar in bars] == ["lost", "met", "met", "short"]
    (lost_from, lost_width), (met_from, met_width) = (
        (float(bar.get("x")), float(bar.get("width"))) for bar in bars[:2]
    )
    assert lost_from + lost_width == met_from
    assert chart.find("{*}path[@class='goal']").get("d").startswith(f"M{met_from + met_width} ")
