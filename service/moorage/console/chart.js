// A line chart of the last few minutes. A step with no value is a gap, not a zero.

const PLOT = { left: 48, right: 4, top: 8, bottom: 118 };

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value * 0.9999);
}

// Each run of consecutive values, as [x, y] pairs.
function runsOf(points, read, x, y) {
  const runs = [[]];
  for (const point of points) {
    if (read(point) === null) runs.push([]);
    else runs.at(-1).push([x(point.time), y(read(point))]);
  }
  return runs.filter((run) => run.length);
}

function drawRun(run) {
  if (run.length === 1) return [shape("circle", { cx: run[0][0], cy: run[0][1], r: 2.5 })];
  const floor = [[run.at(-1)[0], PLOT.bottom], [run[0][0], PLOT.bottom]];
  return [
    shape("polygon", { class: "area", points: [...run, ...floor].join(" ") }),
    shape("polyline", { class: "trace", points: run.join(" ") }),
  ];
}

function drawAxes(highest, format, right, seconds) {
  const levels = (highest ? [0, 0.5, 1] : [0]).flatMap((share) => {
    const y = PLOT.bottom - share * (PLOT.bottom - PLOT.top);
    return [
      shape("line", { x1: PLOT.left, x2: right, y1: y, y2: y }),
      shape("text", { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" }, share ? format(highest * share) : "0"),
    ];
  });
  const y = PLOT.bottom + 16;
  return [
    ...levels,
    shape("text", { x: PLOT.left, y }, `${seconds / 60} min ago`),
    shape("text", { x: right, y, "text-anchor": "end" }, "now"),
  ];
}

// `series` maps each line's name to the function that reads its value from a point.
function drawChart(box, data, series, format) {
  const lines = Object.entries(series);
  const right = box.clientWidth - PLOT.right;
  const points = data.history.filter((point) => point.time >= data.now - data.window);
  const peak = Math.max(0, ...points.flatMap((point) => lines.map(([, read]) => read(point) ?? 0)));
  const highest = peak && roundUp(peak);
  const x = (time) => right - ((data.now - time) / data.window) * (right - PLOT.left);
  const y = (value) => PLOT.bottom - (value / highest) * (PLOT.bottom - PLOT.top);

  const drawn = lines.map(([, read], index) =>
    shape("g", { class: `series-${index}` }, ...(peak ? runsOf(points, read, x, y).flatMap(drawRun) : [])),
  );
  const middle = { x: (PLOT.left + right) / 2, y: PLOT.bottom / 2, "text-anchor": "middle" };
  const label = `${Object.keys(series).join(", ")} over the last ${data.window / 60} minutes`;
  const svg = shape("svg", { role: "img", "aria-label": label }, ...drawAxes(highest, format, right, data.window));
  svg.append(...(peak ? drawn.reverse() : [shape("text", middle, "No traffic")]));

  const away = (point) => Math.abs(x(point.time) - box.pointerAt);
  const pointed = box.pointerAt && peak ? points.reduce((a, b) => (away(a) <= away(b) ? a : b)) : null;
  const legend = lines.map(([name, read], index) =>
    element("span", { class: `series-${index}` }, pointed ? `${name} ${format(read(pointed))}` : name),
  );
  if (pointed) {
    const at = x(pointed.time);
    svg.append(shape("line", { class: "cursor", x1: at, x2: at, y1: PLOT.top, y2: PLOT.bottom }));
    legend.push(element("time", {}, new Date(pointed.time * 1000).toLocaleTimeString("en-GB")));
  }
  show(box, svg, element("p", { class: "legend quiet" }, ...legend));

  box.onpointermove = box.onpointerleave = (event) => {
    box.pointerAt = event.type === "pointermove" ? event.clientX - box.getBoundingClientRect().left : null;
    drawChart(box, data, series, format);
  };
}
