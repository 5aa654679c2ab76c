// The interactive plots, drawn by plotly.js.

const COLORS = { up: "#d55e00", down: "#0072b2", other: "#b4bac0", line: "#8a9299" };
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1c1c1c" };
const MOST_NAMES = 14;
const MOST_HIDDEN = 4; // A name that would hide more dots could not be read.
const MOST_DOTS = 2500;
const RISES = [0, 12, -12, 24, -24, 38, -38]; // Where a name may stand, in pixels above its dot.

// Plotly reads tags and entities in text, so every label passes through `literal`.

/** Fit a label on one short line, keeping both ends, which tell labels apart. */
function shortened(text, width = 24) {
  const letters = [...text.replace(/\s+/g, " ")];
  if (letters.length <= width) return letters.join("");
  return [...letters.slice(0, width / 2), "…", ...letters.slice(1 - width / 2)].join("");
}

/** `name` lists what the chart shows, for the file that its camera saves. */
async function drawChart(host, traces, layout, name, onPick = () => {}) {
  if (document.body.classList.contains("simulated")) {
    const corner = { x: 1, y: 1, xref: "paper", yref: "paper", yanchor: "bottom" };
    const font = { color: COLORS.up, size: 10 };
    const stamp = { ...corner, text: "SIMULATED DATA", showarrow: false, font };
    layout.annotations = [...(layout.annotations ?? []), stamp];
  }
  const hoverlabel = { bgcolor: "#fff", bordercolor: COLORS.line, font: FONT, align: "left" };
  const filename = fileName(...name, host.id);
  await Plotly.newPlot(
    host,
    traces,
    { font: FONT, showlegend: false, hovermode: "closest", hoverlabel, ...layout },
    {
      responsive: true,
      displaylogo: false,
      typesetMath: false,
      modeBarButtons: [["toImage", "resetScale2d"]],
      toImageButtonOptions: { format: "svg", filename, width: null, height: null },
    },
  );
  host.on("plotly_click", (event) => onPick(event.points[0]));
}

function paddedRange(values) {
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0);
  const margin = 0.1 * (high - low) || 1;
  return [low - margin, high + margin];
}

/** Of dots that would hide one another, keep the first. Thousands are slow to draw. */
function thinned(dots, toPixels) {
  if (dots.length <= MOST_DOTS) return dots;
  const taken = new Set();
  return dots.filter((dot) => {
    const cell = `${dot.color} ${toPixels(dot).map((pixel) => Math.round(pixel / 2))}`;
    return !taken.has(cell) && taken.add(cell);
  });
}

/** Write each name near its dot, where it hides the fewest `others` and no other name. */
function nameDots(dots, others, toPixels, width, height) {
  const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
  const boxOf = ([x, y]) => [x - 3, y - 3, x + 3, y + 3];
  const reserved = dots.map(toPixels).map(boxOf);
  const written = [];
  const obstacles = others.map(toPixels).map(boxOf);
  const offsets = RISES.flatMap((rise) => [8, -8].map((right) => ({ right, rise })));
  return dots.flatMap((dot) => {
    const name = shortened(dot.name);
    const [x, y] = toPixels(dot);
    const length = 7.2 * name.length + 2;
    let best;
    for (const { right, rise } of offsets) {
      const left = right > 0 ? x + right : x + right - length;
      const box = [left, y + rise - 7, left + length, y + rise + 7];
      if (box[0] < 0 || box[1] < 0 || box[2] > width || box[3] > height) continue;
      const [endX, endY] = [x + right, y + rise];
      const pointer = [Math.min(x, endX), Math.min(y, endY), Math.max(x, endX), Math.max(y, endY)];
      if (reserved.some((other) => overlap(box, other))) continue;
      if (written.some((other) => overlap(pointer, other))) continue;
      const hidden = obstacles.filter((other) => overlap(box, other)).length;
      if (!best || hidden < best.hidden) best = { right, rise, box, pointer, hidden };
      if (!hidden) break;
    }
    if (!best || (best.hidden > MOST_HIDDEN && dot !== dots[0])) return [];
    written.push(best.box);
    reserved.push(best.box, best.pointer);
    return {
      x: dot.x,
      y: dot.y,
      text: literal(name),
      font: { size: 11 },
      xanchor: best.right > 0 ? "left" : "right",
      ax: best.right,
      ay: -best.rise,
      bgcolor: "rgba(255, 255, 255, 0.6)",
      borderpad: 0,
      arrowhead: 0,
      arrowwidth: 0.6,
      arrowcolor: COLORS.line,
      standoff: 3,
    };
  });
}

/**
 * Draw `dots`, each {row, x, y, name, color}, the most important first. The `marked` row gets a
 * ring. `describe(row)` gives a tooltip's lines, and `level` is the height of a dotted line.
 */
async function drawScatter(host, dots, options) {
  const { heading, name, titles, marked, describe, onPick, level, diagonal } = options;
  dots = dots.filter(({ x, y }) => Number.isFinite(x) && Number.isFinite(y));
  const [xs, ys] = [dots.map(({ x }) => x), dots.map(({ y }) => y)];
  const xRange = paddedRange(diagonal ? xs.concat(ys) : xs);
  const yRange = diagonal ? [...xRange] : paddedRange(ys.concat(level ?? []));
  const margin = { l: 58, r: 12, t: 32, b: 46 };
  const [width, height] = [host.clientWidth - margin.l - margin.r, 380 - margin.t - margin.b];
  const share = (value, [low, high]) => (value - low) / (high - low);
  const toPixels = ({ x, y }) => [width * share(x, xRange), height * share(y, yRange)];

  const trace = (members, marker) => ({
    type: "scatter",
    mode: "markers",
    x: members.map(({ x }) => x),
    y: members.map(({ y }) => y),
    customdata: members.map(({ row }) => row),
    hovertext: members.map(({ row }) => describe(row).map(literal).join("<br>")),
    hoverinfo: "text",
    marker,
  });
  const visible = thinned(dots, toPixels);
  const size = dots.length > MOST_DOTS ? 4 : 6;
  const traces = [COLORS.other, COLORS.down, COLORS.up].map((color) =>
    trace(
      visible.filter((dot) => dot.color === color),
      { color, size },
    ),
  );
  const ringed = dots.filter(({ row }) => row === marked);
  traces.push(
    trace(ringed, { symbol: "circle-open", size: 14, color: "#000", line: { width: 2 } }),
  );

  // The strongest of each colour are named, so that neither direction is crowded out.
  const colors = new Set(dots.map(({ color }) => color));
  if (colors.size > 1) colors.delete(COLORS.other);
  const named = [...colors].flatMap((color) =>
    dots.filter((dot) => dot.color === color).slice(0, MOST_NAMES / colors.size),
  );
  const annotations = nameDots(
    [...new Set([...ringed, ...named])],
    visible,
    toPixels,
    width,
    height,
  );
  if (!dots.length) annotations.push({ text: "Nothing to plot", x: 0, y: 0.5, showarrow: false });

  const dotted = {
    type: "line",
    layer: "below",
    line: { color: COLORS.line, width: 1, dash: "dot" },
  };
  const shapes = [];
  if (level) shapes.push({ ...dotted, xref: "paper", x0: 0, x1: 1, y0: level, y1: level });
  if (diagonal)
    shapes.push({ ...dotted, x0: xRange[0], x1: xRange[1], y0: xRange[0], y1: xRange[1] });
  const axis = (title, range) => ({
    title: { text: literal(title), standoff: 8 },
    range,
    showgrid: false,
    showline: true,
    ticks: "outside",
    zerolinecolor: "#dde1e5",
    exponentformat: "none",
    separatethousands: true,
  });
  const axes = { xaxis: axis(titles[0], xRange), yaxis: axis(titles[1], yRange) };
  const title = { text: literal(heading), font: { size: 13 }, x: 0, xref: "paper" };
  const layout = { ...axes, title, height: 380, margin, annotations, shapes };
  await drawChart(host, traces, layout, name, (point) => onPick(point.customdata));
}

/**
 * Draw a few `points`, each {label, y, error, hit}, at even steps. They may be `joined` by a line,
 * and `level` is the height of a dotted one.
 */
async function drawSeries(host, points, { heading, name, title, across = "", joined, level }) {
  const colorOf = ({ y, hit }) => (hit === false ? COLORS.other : COLORS[y > 0 ? "up" : "down"]);
  const trace = {
    type: "scatter",
    mode: joined ? "lines+markers" : "markers",
    x: [...points.keys()],
    y: points.map(({ y }) => y),
    error_y: { array: points.map(({ error }) => error), color: COLORS.line, thickness: 1 },
    line: { color: COLORS.line, width: 1 },
    marker: { size: 10, color: points.map(colorOf) },
    hovertext: points.map(({ label, y }) => `${literal(label)}: ${formatNumber(y, "signed")}`),
    hoverinfo: "text",
  };
  const axis = (text) => ({
    title: { text: literal(text), standoff: 8 },
    showgrid: false,
    showline: true,
    ticks: "outside",
    automargin: true,
  });
  const ticks = { tickvals: trace.x, ticktext: points.map(({ label }) => literal(shortened(label))) };
  const line = { color: COLORS.line, width: 1, dash: "dot" };
  const dotted = { type: "line", line, xref: "paper", x0: 0, x1: 1, y0: level, y1: level };
  const layout = {
    title: { text: literal(shortened(heading, 50)), font: { size: 13 }, x: 0, xref: "paper" },
    xaxis: { ...axis(across), ...ticks, zeroline: false, range: [-0.5, points.length - 0.5] },
    yaxis: { ...axis(title), rangemode: "tozero", zerolinecolor: "#dde1e5" },
    shapes: Number.isFinite(level) ? [dotted] : [],
    height: 380,
    margin: { l: 58, r: 12, t: 32, b: 46 },
  };
  await drawChart(host, [trace], layout, name);
}

/** Draw the grid that explorer.py lays out. `onPick` gets a row's and a column's number. */
async function drawHeatmap(host, { rows, columns, effects, hits, limit }, title, onPick) {
  const describe = (effect, row, column) => {
    const size = effect === null ? "not measured" : formatNumber(effect, "signed");
    return [rows.names[row], columns.names[column], `${title}: ${size}`].map(literal).join("<br>");
  };
  const squares = {
    type: "heatmap",
    z: effects,
    zmin: -limit,
    zmax: limit,
    colorscale: [
      [0, "#053061"],
      [0.25, "#6bacd1"],
      [0.5, "#f7f7f7"],
      [0.75, "#e58368"],
      [1, "#67001f"],
    ],
    colorbar: {
      title: { text: literal(title).replace(/(.{1,22})( |$)/g, "$1<br>"), side: "right" },
      thickness: 12,
      outlinewidth: 0,
    },
    hovertext: effects.map((line, row) =>
      line.map((effect, column) => describe(effect, row, column)),
    ),
    hoverinfo: "text",
  };
  Object.assign(squares.colorbar, { lenmode: "pixels", len: 160, y: 1, yanchor: "top" });
  const dots = {
    type: "scatter",
    mode: "markers",
    x: hits.map(([, column]) => column),
    y: hits.map(([row]) => row),
    marker: { size: 4.5, color: "#000", line: { color: "#fff", width: 0.7 } },
    hoverinfo: "skip",
  };
  // Squares are placed by number, or Plotly would take labels such as "1e3" for numbers.
  const axis = ({ names }, range) => ({
    tickvals: [...names.keys()],
    ticktext: names.map((name) => literal(shortened(name, 46))),
    tickfont: { size: 11 },
    ticks: "",
    range,
    automargin: true,
    fixedrange: true,
    showgrid: false,
    zeroline: false,
  });
  const longest = Math.max(...columns.names.map((name) => shortened(name, 46).length));
  const margin = { l: 20, r: 20, t: 24, b: 20 + 6.5 * longest };
  const layout = {
    xaxis: { ...axis(columns, [-0.5, columns.names.length - 0.5]), tickangle: -90 },
    yaxis: axis(rows, [rows.names.length - 0.5, -0.5]),
    height: margin.t + Math.max(120, 17 * rows.names.length) + margin.b,
    margin,
    plot_bgcolor: COLORS.other,
  };
  host.style.maxWidth = `${400 + 50 * columns.names.length}px`;
  await drawChart(host, [squares, dots], layout, [], (point) => onPick(point.y, point.x));
}

// A chart keeps its size from the screen, so it is scaled to its share of the paper.
const PAPER_WIDTH = 680;
addEventListener("beforeprint", () => {
  for (const chart of document.querySelectorAll(".chart:has(svg)")) {
    const room = chart.closest(".pair") ? PAPER_WIDTH / 2 - 12 : PAPER_WIDTH;
    const width = chart.querySelector("svg").getAttribute("width");
    chart.style.setProperty("--drawn", `${width}px`);
    chart.style.setProperty("--fit", Math.min(1, room / width));
  }
});
