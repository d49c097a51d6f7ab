"""Grafana's JSON for a dashboard and its panels. A panel's `queries` map each legend or column to PromQL."""

from string import ascii_uppercase

SOURCE = {"type": "prometheus", "uid": "prometheus"}
TAG = "moorage"
GRID_WIDTH = 24


def _panel(kind, title, question, queries, defaults, options, height, **target):
    return {
        "type": kind,
        "title": title,
        "description": question,
        "datasource": SOURCE,
        "gridPos": {"h": height},
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
        "targets": [
            {"refId": letter, "datasource": SOURCE, "expr": expr, "legendFormat": legend, **target}
            for letter, (legend, expr) in zip(ascii_uppercase, queries.items(), strict=False)
        ],
    }


def chart(title, question, unit, queries):
    defaults = {"unit": unit, "min": 0, "custom": {"lineWidth": 2, "fillOpacity": 8, "showPoints": "auto"}}
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return _panel("timeseries", title, question, queries, defaults, options, 8, range=True)


def figure(title, question, unit, query, *, red_from=None, red_below=None):
    steps = [{"color": "red" if red_below else "green" if red_from else "text", "value": None}]
    steps += [{"color": "red", "value": red_from}] if red_from else []
    steps += [{"color": "green", "value": red_below}] if red_below else []
    defaults = {"unit": unit, "color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}
    options = {"reduceOptions": {"calcs": ["lastNotNull"]}, "colorMode": "value", "graphMode": "none"}
    return _panel("stat", title, question, {title: query}, defaults, options, 3, instant=True)


def table(title, question, queries, *, labels, units):
    """A row for each set of labels. `labels` gives them headings, and `units` gives the columns theirs."""
    options = {"sortBy": [{"displayName": next(iter(queries)), "desc": True}]}
    panel = _panel("table", title, question, queries, {}, options, 9, instant=True, format="table")
    columns = {f"Value #{target['refId']}": target["legendFormat"] for target in panel["targets"]}
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}, "renameByName": labels | columns}},
    ]
    panel["fieldConfig"]["overrides"] = [
        {"matcher": {"id": "byName", "options": column}, "properties": [{"id": "unit", "value": unit}]}
        for column, unit in units.items()
    ]
    return panel


def variable(name, series, label):
    return {
        "type": "query",
        "name": name,
        "label": name.capitalize(),
        "datasource": SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # Whenever the time range moves.
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def dashboard(name, variables, *rows):
    """The panels of a row share its width."""
    panels, top = [], 0
    for row in rows:
        width, height = GRID_WIDTH // len(row), max(panel["gridPos"]["h"] for panel in row)
        for place, panel in enumerate(row):
            position = {"x": place * width, "y": top, "w": width, "h": height}
            panels.append(panel | {"id": len(panels) + 1, "gridPos": position})
        top += height
    return {
        "uid": f"{TAG}-{name.lower()}",
        "title": f"Moorage: {name}",
        "description": "Generated from infra/observability/dashboards.py by `make dashboards`.",
        "tags": [TAG],
        "schemaVersion": 39,
        "editable": False,
        "graphTooltip": 1,  # One crosshair for all panels.
        "refresh": "10s",
        "time": {"from": "now-15m", "to": "now"},
        "links": [{"type": "dashboards", "tags": [TAG], "includeVars": True, "keepTime": True}],
        "templating": {"list": variables},
        "panels": panels,
    }
