// Rank, search and open a screen's perturbations and genes, from what explorer.py gathered.

const byId = (id) => document.getElementById(id);
const screen = JSON.parse(byId("screen").textContent);
// A row of `pairs` and of `replicates` is a perturbation and a gene. A perturbation's code there
// is its row of `ranking`, and a gene's code is its row of `level`.
const [pairs, replicates, ranking, level] = await Promise.all([
  Column.unpackAll(screen.pairs.columns),
  Promise.all(screen.pairs.replicates.map(Column.unpack)),
  Column.unpackAll(screen.ranking),
  screen.level && Column.unpack(screen.level),
]);
for (const column of replicates) if (column.setAside) column.title += " (set aside)";
const [UP, DOWN, NOT_A_HIT, CANNOT_TELL] = pairs.result.levels.keys();
const AXES = ["perturbation", "gene"];
const MOST_REPLICATE_COLUMNS = 5;
const FEWEST_DOTS = 4;
const MOST_MATCHES = 12;

const tallies = { perturbation: tallyPerturbations(), gene: tallyGenes() };
let sameSign; // Built when first needed.
let view; // The open subject: its axis and code, the rows that are plotted, and the marked row.

function otherAxis(axis) {
  return axis === "gene" ? "perturbation" : "gene";
}

function isHit(row) {
  return pairs.result.codes[row] <= DOWN;
}

/** Say whether the page has all of a subject's pairs. */
function isWhole(axis, code) {
  return screen.inFull > (axis === "gene" ? ranking.perturbation.length - 1 : code);
}

function tallyPerturbations() {
  const count = (column, code) => (screen.anyHits && column.value(code)) || 0;
  return pairs.perturbation.levels.map((_, code) => ({
    up: count(ranking.up, code),
    down: count(ranking.down, code),
    judged: !ranking.hits.isMissing(code),
  }));
}

function tallyGenes() {
  const { up, down, judged } = screen.genes;
  return up.map((_, code) => ({ up: up[code], down: down[code], judged: judged[code] }));
}

/** Order rows by q-value, and those that tie by their effect less two standard errors. */
function bestFirst(rows) {
  const sizes = new Float32Array(pairs.effect.length);
  for (const row of rows) {
    const size = Math.abs(pairs.effect.value(row)) - 2 * (pairs.error.value(row) || 0);
    sizes[row] = Number.isNaN(size) ? -Infinity : size;
  }
  return rows.sort((a, b) => pairs.q.codes[a] - pairs.q.codes[b] || sizes[b] - sizes[a]);
}

function rowsOf(axis, code) {
  const { codes } = pairs[axis];
  return bestFirst(rowsWhere(codes.length, (row) => codes[row] === code));
}

// Links. The address names what is open, so the browser's Back button works.

function addressOf(axis, name, marked) {
  const query = new URLSearchParams({ [axis]: name });
  if (marked !== undefined) query.set("mark", marked);
  return `#${query}`;
}

function linked(column, axis) {
  const draw = (row) =>
    element("a", { href: addressOf(axis, column.value(row)) }, column.text(row));
  return column.with({ draw });
}

function goTo(address) {
  if (location.hash === address) followAddress();
  else location.hash = address;
}

/** Open what the address names, if anything, and scroll to it. */
function followAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const axis = AXES.find((name) => query.has(name));
  const code = axis ? pairs[axis].levels.indexOf(query.get(axis)) : -1;
  if (code < 0) return null;
  const drawn = openSubject(axis, code, query.get("mark"));
  byId("subject").focus({ preventScroll: true });
  byId("what").scrollIntoView();
  return drawn;
}

// Tables.

/** Stand in for the replicates' own columns, where those are too many to show. */
function sameSignColumn() {
  const count = (row) => replicatesAgreeing(row).agreeing;
  return pairs.error.with({
    title: `${capitalized(screen.words.replicate)}s agreeing`,
    levels: [...Array(replicates.length + 1).keys()],
    codes: rowsWhere(pairs.effect.length).map(count),
    largestFirst: true,
    draw: (row) => `${count(row)} of ${replicatesAgreeing(row).measured}`,
  });
}

function pairTable(host, axes, rows) {
  const badge = (row) => {
    const kind = ["up", "down", "plain", "not-run"][pairs.result.codes[row]];
    return element("span", { className: `badge ${kind}` }, pairs.result.text(row));
  };
  const columns = [
    ...axes.map((axis) => linked(pairs[axis], axis)),
    pairs.result.with({ draw: badge, ordered: true }),
    pairs.effect,
    pairs.error,
    pairs.q,
  ];
  if (replicates.length <= MOST_REPLICATE_COLUMNS) columns.push(...replicates);
  else columns.push((sameSign ??= sameSignColumn()));
  if (pairs.guides) {
    const draw = (row) => `${pairs.agreeing.text(row)} of ${pairs.guides.text(row)}`;
    columns.push(pairs.agreeing.with({ draw, largestFirst: true }));
  }
  if (level && axes.includes("gene")) {
    const codes = Uint32Array.from(pairs.gene.codes).map((gene) => level.codes[gene]);
    columns.push(level.with({ codes, largestFirst: true }));
  }
  const only = (result) => (row) => pairs.result.codes[row] === result;
  const choices = { "All rows": null, Hits: isHit, "Hits up": only(UP), "Hits down": only(DOWN) };
  const filled = columns.filter((column) => column.levels.length);
  new Table(host, filled, rows, { choices: screen.anyHits ? choices : {}, size: pairs.effect });
}

function rankingTable(host) {
  const most = Math.max(1, ranking.up.levels.at(-1) ?? 0, ranking.down.levels.at(-1) ?? 0);
  const barred = (column, direction) => {
    const draw = (row) => {
      const bar = element("span", { className: `bar ${direction}` }, column.text(row));
      bar.style.setProperty("--share", `${(100 * column.value(row)) / most}%`);
      return bar;
    };
    return column.with({ draw, largestFirst: true });
  };
  const strongest = (row) =>
    element(
      "span",
      { className: "genes", title: ranking.strongest.text(row) },
      ranking.strongest.text(row),
    );
  const columns = [
    linked(ranking.perturbation, "perturbation"),
    ranking.hits.with({ largestFirst: true }),
    barred(ranking.down, "down"),
    barred(ranking.up, "up"),
    ranking.strongest.with({ draw: strongest }),
    ranking.q.levels.length && ranking.q,
    ranking.own,
    ranking.guides?.with({ largestFirst: true }),
    ranking.treated?.with({ largestFirst: true }),
  ];
  const choices = { "All perturbations": null, "With hits": (row) => ranking.hits.value(row) > 0 };
  const rows = rowsWhere(ranking.perturbation.length);
  new Table(host, columns.filter(Boolean), rows, { choices: screen.anyHits ? choices : {} });
}

// Plots. In each, `across` is the axis that names the dots.

function plotPairs(host, { rows, across, marked }, x, y, options) {
  const colors = { [UP]: COLORS.up, [DOWN]: COLORS.down };
  const dots = Array.from(rows, (row) => ({
    row,
    x: x(row),
    y: y(row),
    name: pairs[across].text(row),
    color: colors[pairs.result.codes[row]] ?? COLORS.other,
  }));
  const describe = (row) => tooltipOf(row, across);
  const name = rows.length ? shortened(pairs[otherAxis(across)].text(rows[0]), 30) : "";
  const heading = name && `Effects ${across === "gene" ? "of" : "on"} ${name}`;
  return drawScatter(host, dots, { heading, marked, describe, onPick: mark, ...options });
}

function plotEffects(host, shown, options = {}) {
  const places = new Map(Array.from(pairs.effect.sort(shown.rows), (row, i) => [row, i + 1]));
  const titles = [`${capitalized(nounOf(shown.across))}s, by effect`, screen.words.effectTitle];
  const effect = (row) => pairs.effect.value(row);
  return plotPairs(host, shown, (row) => places.get(row), effect, { titles, ...options });
}

function plotVolcano() {
  const caption = byId("volcano-caption");
  const each = `Each dot is a ${nounOf(view.across)}`;
  if (view.rows.every((row) => pairs.q.isMissing(row))) {
    caption.textContent = view.rows.length
      ? `${each}, from the lowest effect to the highest. None has a q-value.`
      : "This page leaves these effects to scores.h5ad.";
    return plotEffects(byId("volcano"), view);
  }
  caption.textContent = `Volcano plot. ${each}; higher is surer. Above the dotted line are the hits, red for up and blue for down.`;
  const tied = view.rows.filter((row) => pairs.q.codes[row] === pairs.q.codes[view.rows[0]]);
  if (tied.length > 5 && isHit(tied[0])) {
    caption.append(" The top is flat because the strongest hits share the smallest q-value.");
  }
  // A q-value can be too small for a number. Those stand level with the smallest other.
  const positive = view.rows.find((row) => pairs.q.value(row) > 0);
  const least = Math.min(screen.q / 10, pairs.q.value(positive) || 1);
  const height = (row) => -Math.log10(Math.max(pairs.q.value(row), least));
  return plotPairs(byId("volcano"), view, (row) => pairs.effect.value(row), height, {
    titles: [screen.words.effectTitle, `${MINUS}log10 q-value`],
    level: -Math.log10(screen.q),
  });
}

function plotReplicates() {
  const chosen = ["across", "upward"].map((id) => replicates[byId(id).selectedIndex]);
  const [x, y] = chosen.map((column) => (row) => column.value(row));
  const titles = chosen.map(({ title }) => `${screen.words.effectTitle}, ${shortened(title)}`);
  return plotPairs(byId("replicates"), view, x, y, { titles, diagonal: true });
}

function plotHeatmap() {
  const { rows, columns } = screen.heatmap;
  return drawHeatmap(byId("heatmap"), screen.heatmap, screen.words.effectTitle, (row, column) => {
    if (rows.axis === "replicate") goTo(addressOf(columns.axis, columns.names[column]));
    else goTo(addressOf("perturbation", rows.names[row], columns.names[column]));
  });
}

// The open subject.

function openSubject(axis, code, markedName) {
  const name = pairs[axis].levels[code];
  const across = otherAxis(axis);
  const rows = rowsOf(axis, code);
  byId("subject").replaceChildren(name, " ", element("small", {}, nounOf(axis)));

  const [verdict, ...rest] = describeSubject(axis, code, rows);
  const problems = screen.problems.filter(({ names }) => names.includes(name));
  const namesake = pairs[across].levels.includes(name) && pairs[across].levels.length > 1;
  const namesakeLink = element(
    "a",
    { href: addressOf(across, name) },
    `the ${nounOf(across)} ${name}`,
  );
  byId("answer").replaceChildren(
    element("p", { className: "headline" }, verdict),
    ...rest.map((sentence) => element("p", {}, sentence)),
    ...problems.map(({ text }) => element("p", { className: "problem" }, text)),
    namesake ? element("p", { className: "aside" }, "See also ", namesakeLink, ".") : "",
  );
  pairTable(byId("pairs"), [across], rows);

  // One or two dots say little, so they are shown among those of their best partner.
  const few = pairs[across].levels.length < Math.min(FEWEST_DOTS, pairs[axis].levels.length);
  const marked = rows.find((row) => pairs[across].value(row) === markedName);
  if (few && rows.length) {
    const partner = marked ?? rows[0];
    view = {
      rows: rowsOf(across, pairs[across].codes[partner]),
      across: axis,
      alone: rows.length === 1 ? partner : null,
    };
    return mark(partner);
  }
  view = { rows, across };
  return mark(marked);
}

/** Ring a pair in both plots, and say what is known of it. */
function mark(row) {
  view.marked = row;
  const note = byId("picked");
  note.classList.toggle("idle", row === undefined);
  if (row === undefined) {
    note.replaceChildren(
      "Point at a dot for its name, or click it for details. Drag to zoom, and double-click to go back.",
    );
  } else if (row === view.alone) {
    note.replaceChildren(
      `The ring marks ${pairs[view.across].text(row)} among the other ${nounOf(view.across)}s.`,
    );
  } else {
    const link = linked(pairs[view.across], view.across).draw(row);
    note.replaceChildren("Ringed: ", link, ". ", describePair(row).join(" "));
  }
  return Promise.all([plotVolcano(), plotReplicates()]);
}

// Search.

/** Find names that hold every word: whole matches first, then beginnings, then by their hits. */
function findSubjects(text) {
  const wanted = text.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  const matches = AXES.flatMap((axis) =>
    pairs[axis].levels.flatMap((name, code) => {
      const folded = name.toLowerCase();
      if (!words.every((word) => folded.includes(word))) return [];
      const { up, down, judged } = tallies[axis][code];
      const closeness = Number(folded.startsWith(wanted)) + Number(folded === wanted);
      return { axis, name, hits: up + down, judged, closeness };
    }),
  );
  const byAxis = (a, b) => AXES.indexOf(a.axis) - AXES.indexOf(b.axis);
  return matches.sort((a, b) => b.closeness - a.closeness || byAxis(a, b) || b.hits - a.hits);
}

function enableSearch(input) {
  const list = byId(`${input.id}-matches`);
  let matches = [];
  let current = 0;

  const show = (visible) => {
    list.hidden = !visible;
    input.ariaExpanded = String(visible);
  };
  const choose = ({ axis, name }) => {
    input.value = "";
    show(false);
    goTo(addressOf(axis, name));
  };
  const option = (match, place) => {
    const hits = match.judged ? counted(match.hits, "hit") : "cannot tell";
    const note = element("small", {}, `${nounOf(match.axis)} · ${hits}`);
    const item = element("li", { role: "option", id: `${list.id}-${place}` }, match.name, note);
    item.ariaSelected = String(place === current);
    item.onclick = () => choose(match);
    return item;
  };
  const draw = () => {
    const shown = matches.slice(0, MOST_MATCHES);
    const notice = (text) => element("li", { className: "aside" }, text);
    list.replaceChildren(...shown.map(option));
    if (!shown.length) list.append(notice("No such name. It may be among those left out."));
    if (shown.length < matches.length)
      list.append(notice(`${formatNumber(matches.length - shown.length)} more: keep typing`));
    input.setAttribute("aria-activedescendant", `${list.id}-${current}`);
    show(input.value.trim() !== "");
  };

  input.oninput = input.onfocus = () => {
    matches = input.value.trim() ? findSubjects(input.value) : [];
    current = 0;
    draw();
  };
  input.onblur = () => show(false);
  list.onmousedown = (event) => event.preventDefault(); // Or the list would close before the click.
  input.onkeydown = (event) => {
    const count = Math.min(matches.length, MOST_MATCHES);
    const step = { ArrowDown: 1, ArrowUp: count - 1 }[event.key];
    if (event.key === "Enter" && count) choose(matches[current]);
    if (step === undefined || !count) return;
    event.preventDefault();
    current = (current + step) % count;
    draw();
  };
}

// Start.

for (const input of document.querySelectorAll(".search input")) enableSearch(input);
["across", "upward"].forEach((id, place) => {
  byId(id).append(...replicates.map(({ title }) => new Option(shortened(title))));
  byId(id).selectedIndex = place;
  byId(id).onchange = plotReplicates;
});
byId("replicate-choice").hidden = replicates.length < 3;

if (screen.lead.axis === "gene") {
  const axes = pairs.gene.levels.length > 1 ? AXES : ["perturbation"];
  pairTable(byId("ranking"), axes, bestFirst(rowsWhere(pairs.gene.length)));
} else {
  rankingTable(byId("ranking"));
}
if (byId("effects")) {
  const { axis, name } = screen.lead;
  const across = otherAxis(axis);
  const rows = rowsOf(axis, pairs[axis].levels.indexOf(name));
  const onPick = (row) => goTo(addressOf(across, pairs[across].value(row)));
  await plotEffects(byId("effects"), { rows, across }, { onPick });
}
if (screen.heatmap) await plotHeatmap();
byId("every-hit")?.addEventListener(
  "toggle",
  () => pairTable(byId("all-hits"), AXES, bestFirst(rowsWhere(pairs.gene.length, isHit))),
  { once: true },
);

addEventListener("hashchange", followAddress);
// A link to what is already open changes no address, but should still scroll there.
addEventListener("click", ({ target }) => target.hash === location.hash && followAddress());
await (followAddress() ??
  openSubject("perturbation", pairs.perturbation.levels.indexOf(screen.first)));
