// Polls the node's report and shows it.

const POLL_MS = 2000;
const PATIENCE_MS = 10000;
// From the page's own path, which a proxy may have prefixed.
const DATA_URL = `${location.origin}${location.pathname.replace(/\/+$/, "")}/data`;
const COLUMNS = { calls: "Calls", errors: "Errors", p50: "p50", p95: "p95", p99: "p99" };

const find = (selector) => document.querySelector(selector);
const chosen = { order: "calls", client: "Claude Code" };
let latest = null;

function showVerdict(tone, text) {
  find("#verdict").className = `badge ${tone}`;
  show(find("#verdict"), text);
}

function showNode({ servers, workers, version, store_unreachable }) {
  const inState = (state) => servers.filter((server) => server.state === state).length;
  const share = (state) => `${inState(state)} of ${counted(servers.length, "server")}`;
  if (store_unreachable) showVerdict("failed", "Cut off from the store");
  else if (inState("failed")) showVerdict("failed", `${share("failed")} cannot serve`);
  else if (inState("starting")) showVerdict("starting", `${share("starting")} starting`);
  else showVerdict("ready", `${share("ready")} ready`);
  show(find("#node"), `${counted(workers, "worker")} · version ${version}`);
}

function showFigure(id, figure, detail) {
  show(find(`#${id} strong`), figure);
  show(find(`#${id} .detail`), detail);
}

function showSignals(data) {
  const { connect, latency, per_minute: rates } = data.minute;
  const percentiles = (signal, ...names) =>
    Object.fromEntries(names.map((name) => [name, (point) => point[signal][name]]));
  const ways = { in: (point) => point.per_minute.messages_in, out: (point) => point.per_minute.messages_out };
  const failed = rates.calls ? ` · ${short((100 * rates.errors) / rates.calls)}% failed` : "";

  showFigure("connect", duration(connect.p95), `${counted(rates.connects, "handshake")} a minute`);
  drawChart(find("#connect .chart"), data, percentiles("connect", "p50", "p95"), duration);
  showFigure("latency", duration(latency.p95), `${counted(rates.calls, "call")} a minute${failed}`);
  drawChart(find("#latency .chart"), data, percentiles("latency", "p50", "p95", "p99"), duration);
  const bytes = `${size(rates.bytes_in)} in · ${size(rates.bytes_out)} out, a minute`;
  showFigure("throughput", whole(rates.messages_in + rates.messages_out), bytes);
  drawChart(find("#throughput .chart"), data, ways, compact);
}

function serverItem(server) {
  const load = [counted(server.sessions, "session"), `${counted(server.calls, "call")} in flight`];
  if (server.kind !== "python") load.push(counted(server.instances, "instance"));
  const error = server.problem ?? (server.last_error && `Last error: ${server.last_error}`);
  return element(
    "li",
    {},
    element("span", { class: `badge ${server.state}` }, server.state),
    element("b", {}, server.name),
    element("span", { class: "quiet" }, `${server.kind} · ${server.isolation}`),
    element("span", { class: "quiet load" }, load.join(" · ")),
    ...(error ? [element("p", { class: server.problem ? "problem failed" : "problem" }, error)] : []),
  );
}

function choice(kind, value, label) {
  const button = element("button", { "aria-pressed": chosen[kind] === value }, label);
  button.onclick = () => {
    const place = button.closest("thead, .choices");
    chosen[kind] = value;
    render();
    place.querySelector("[aria-pressed=true]").focus();
  };
  return button;
}

function showTools({ tools, tools_left_out, servers }) {
  find("#tools").hidden = !tools.length;
  find("#no-tools").hidden = tools.length > 0;
  find("#left-out").hidden = !tools_left_out;
  show(find("#left-out"), `Not shown: the ${counted(tools_left_out, "tool")} with the fewest calls.`);
  const heads = Object.entries(COLUMNS).map(([column, label]) =>
    element("th", column === chosen.order ? { "aria-sort": "descending" } : {}, choice("order", column, label)),
  );
  show(find("#tools thead tr"), element("th", { class: "quiet" }, "Tool"), ...heads);
  const row = (tool) =>
    element(
      "tr",
      {},
      element("td", {}, tool.name, element("span", { class: "quiet" }, servers.length > 1 ? tool.server : "")),
      element("td", {}, whole(tool.calls)),
      element("td", tool.errors ? { class: "failed" } : {}, whole(tool.errors)),
      ...[tool.p50, tool.p95, tool.p99].map((seconds) => element("td", {}, duration(seconds))),
    );
  show(find("#tools tbody"), ...[...tools].sort((a, b) => b[chosen.order] - a[chosen.order]).map(row));
}

function showTimeout({ timeout }) {
  const warning = find("#timeout .problem");
  warning.hidden = !timeout || timeout.advised <= timeout.allowed;
  if (!timeout) return showFigure("timeout", NOTHING, "It follows from the slowest tool, once one has been called.");
  const { tool, advised, allowed } = timeout;
  const reason = `The slowest tool, “${tool.name}” of “${tool.server}”, has a p99 of ${duration(tool.p99)}.`;
  showFigure("timeout", `${advised} s`, `${reason} Allow at least twice that.`);
  show(warning, `Moorage ends a call after ${allowed} s. Raise MOORAGE_CALL_TIMEOUT_SECONDS to ${advised}.`);
}

async function copy(button, code) {
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Only a secure page may write to the clipboard.
    button.textContent = "Selected";
  }
}

function snippet({ place, text }) {
  const [button, code] = [element("button", {}, "Copy"), element("pre", {}, text)];
  button.onclick = () => copy(button, code);
  return element("div", { class: "snippet" }, element("span", { class: "quiet" }, place), button, code);
}

function showClients({ servers, needs_key }) {
  const menu = find("#server");
  const server = servers.find(({ name }) => name === menu.value) ?? servers[0];
  if (!server) return;
  show(menu, ...servers.map(({ name }) => element("option", { value: name }, name)));
  menu.value = server.name;
  menu.hidden = servers.length < 2;
  find("#key").hidden = !needs_key;
  const names = [...new Set(server.clients.map(({ client }) => client))];
  show(find("#clients"), ...names.map((name) => choice("client", name, name)));
  show(find("#snippets"), ...server.clients.filter(({ client }) => client === chosen.client).map(snippet));
}

function render() {
  if (!latest) return;
  for (const part of [showSignals, showTools, showTimeout, showClients]) part(latest);
  show(find("#servers"), ...latest.servers.map(serverItem));
}

async function refresh() {
  const response = await fetch(DATA_URL, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
  const data = response?.ok ? await response.json().catch(() => null) : null;
  document.body.classList.toggle("stale", !data);
  if (!data) return showVerdict("failed", response ? `HTTP ${response.status}. Trying again` : "No answer. Trying again");
  latest = data;
  showNode(data);
  render();
}

async function poll() {
  try {
    if (!document.hidden || !latest) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

find("#server").onchange = window.onresize = render;
poll();
