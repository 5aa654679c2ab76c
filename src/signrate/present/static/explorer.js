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
const further = {}; // Tables of guides, doses, pathways and neighbours, where the screen has them.
for (const [key, table] of Object.entries(screen.further)) further[key] = await Column.unpackAll(table);
const [UP, DOWN, NOT_A_HIT, CANNOT_TELL] = pairs.result.levels.keys();
const AXES = ["perturbation", "gene"];
const MOST_REPLICATE_COLUMNS = 5;
const FEWEST_DOTS = 4;
const MOST_MATCHES = 12;

const tallies = { perturbation: tallyPerturbations(), gene: tallyGenes() };
let sameSign; // Built when first needed.
let view; // What the open subject plots: its `rows`, the axis `across` them, and the `marked` row.
let subject = {}; // The open `axis` and `name`, its `rows`, and how it was last `plotted`.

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

/** Order rows by q-value, then by p-value, and then by their effect less two standard errors. */
function bestFirst(rows) {
  const sizes = new Float32Array(pairs.effect.length);
  for (const row of rows) {
    const size = Math.abs(pairs.effect.value(row)) - 2 * (pairs.error.value(row) || 0);
    sizes[row] = Number.isNaN(size) ? -Infinity : size;
  }
  const [q, p] = [pairs.q.codes, pairs.p.codes];
  return rows.sort((a, b) => q[a] - q[b] || p[a] - p[b] || sizes[b] - sizes[a]);
}

function rowsOf(axis, code) {
  const { codes } = pairs[axis];
  return bestFirst(rowsWhere(codes.length, (row) => codes[row] === code));
}

// Links.

function linkTo(axis, name, text = name) {
  return element("a", { href: `#${new URLSearchParams({ [axis]: name })}` }, text);
}

function linked(column, axis) {
  return column.with({ draw: (row) => linkTo(axis, column.value(row)) });
}

/** Open the subject that the address names. If it names none, open the first, and name that. */
function followAddress(query) {
  ["across", "upward"].forEach((id, place) => {
    byId(id).value = query.get(id);
    if (byId(id).selectedIndex < 0) byId(id).selectedIndex = place;
  });
  const named = AXES.find((axis) => query.has(axis));
  const { axis, name } = named ? { axis: named, name: query.get(named) } : screen.first;
  if (!named) address.note({ [axis]: name, at: query.get("at") ?? "top" });
  const code = pairs[axis].levels.indexOf(name);
  byId("entry").hidden = code < 0;
  byId("subject").replaceChildren(name, " ", element("small", {}, nounOf(axis)));
  if (subject.axis !== axis || subject.name !== name) {
    if (subject.axis && !query.has("at")) byId("subject").focus({ preventScroll: true });
    subject = { axis, name, rows: code < 0 ? [] : rowsOf(axis, code) };
    if (code < 0) sayUnknown(axis, name);
    else describeEntry(code);
  }
  const plotted = JSON.stringify(["mark", "across", "upward"].map((key) => query.get(key)));
  if (code < 0 || plotted === subject.plotted) return null;
  subject.plotted = plotted;
  return plotEntry(query.get("mark"));
}

/** Ring a pair: within the open subject if it is one of its own, or else by opening another. */
function pick(row) {
  const { axis, name } = subject;
  const [own, mark] = [axis, otherAxis(axis)].map((side) => pairs[side].value(row));
  if (own !== name) return address.open({ [axis]: own, mark });
  address.note({ mark, at: "" });
  return followAddress(address.read());
}

function sayUnknown(axis, name) {
  const near = findSubjects(name).slice(0, MOST_NAMED);
  const links = near.flatMap((match) => [" ", linkTo(match.axis, match.name)]);
  const advice = links.length ? ["Similar names:", ...links] : ["Try the search box above."];
  byId("answer").replaceChildren(
    element("p", { className: "headline" }, `This report has no ${nounOf(axis)} named ${name}.`),
    element("p", {}, "It may have been left out, or be spelt differently. ", ...advice),
  );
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

function pairTable(host, axes, rows, name = [host.id]) {
  const badge = (row) => {
    const kind = ["up", "down", "plain", "not-run"][pairs.result.codes[row]];
    const onclick = async () => {
      await pick(row);
      byId("volcano").scrollIntoView();
    };
    const properties = { className: `badge ${kind}`, title: "Show this one in the plots", onclick };
    return element("button", properties, pairs.result.text(row));
  };
  const columns = [
    ...AXES.map((axis) => linked(pairs[axis], axis).with({ savedOnly: !axes.includes(axis) })),
    pairs.result.with({ draw: badge, ordered: true }),
    pairs.effect,
    pairs.error,
    pairs.p,
    pairs.q,
    ...[pairs.first, pairs.second, pairs.lowest].filter(Boolean),
  ];
  const savedOnly = replicates.length > MOST_REPLICATE_COLUMNS;
  columns.push(...replicates.map((column) => column.with({ savedOnly })));
  if (savedOnly) columns.push((sameSign ??= sameSignColumn()));
  if (pairs.guides) {
    const draw = (row) => `${pairs.agreeing.text(row)} of ${pairs.guides.text(row)}`;
    columns.push(pairs.agreeing.with({ draw, largestFirst: true }));
    columns.push(pairs.guides.with({ savedOnly: true }));
  }
  if (level && axes.includes("gene")) {
    const codes = Uint32Array.from(pairs.gene.codes).map((gene) => level.codes[gene]);
    columns.push(level.with({ codes, largestFirst: true }));
  }
  const only = (result) => (row) => pairs.result.codes[row] === result;
  const choices = { "All rows": null, Hits: isHit, "Hits up": only(UP), "Hits down": only(DOWN) };
  const filled = columns.filter((column) => column.levels.length);
  const options = { choices: screen.anyHits ? choices : {}, size: pairs.effect, name };
  new Table(host, filled, rows, options);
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
    ranking.effect,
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
  const name = rows.length ? pairs[otherAxis(across)].text(rows[0]) : "";
  const heading = name && `Effects ${across === "gene" ? "of" : screen.words.on} ${shortened(name, 30)}`;
  const defaults = { heading, name: [name], marked, describe, onPick: pick };
  return drawScatter(host, dots, { ...defaults, ...options });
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
      : "This page leaves these effects to the folder all_pairs.";
    return plotEffects(byId("volcano"), view);
  }
  caption.textContent = `Volcano plot. ${each}; higher is surer. The dotted line is q = ${screen.q}. Above it are the hits, red for up and blue for down; the rest are grey.`;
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
    if (rows.axis === "replicate") address.open({ [columns.axis]: columns.names[column] });
    else address.open({ perturbation: rows.names[row], mark: columns.names[column] });
  });
}

// The open subject.

function describeEntry(code) {
  const { axis, name, rows } = subject;
  const across = otherAxis(axis);

  const [verdict, ...rest] = describeSubject(axis, code, rows);
  const problems = screen.problems.filter(({ names }) => names.includes(name));
  const namesake = pairs[across].levels.includes(name) && pairs[across].levels.length > 1;
  const relatives = axis === "perturbation" ? relativesOf(code).filter((other) => other !== code) : [];
  const links = relatives.map((other) => linkTo(axis, pairs[axis].levels[other]));
  if (namesake) links.push(linkTo(across, name, `the ${nounOf(across)} ${name}`));
  const seeAlso = links.flatMap((link, place) => [place ? ", " : "See also ", link]);
  byId("answer").replaceChildren(
    element("p", { className: "headline" }, verdict),
    ...rest.map((sentence) => element("p", {}, sentence)),
    ...problems.map(({ text }) => element("p", { className: "problem" }, text)),
    links.length ? element("p", { className: "aside" }, ...seeAlso, ".") : "",
  );
  pairTable(byId("pairs"), [across], rows, [name]);
  showPathwaysAndNeighbours(axis, name);
}

/** Draw the subject's plots, with a ring around the pair that is named, and say what is known of it. */
function plotEntry(markedName) {
  const { axis, rows } = subject;
  const across = otherAxis(axis);
  view = { rows, across, marked: rows.find((own) => pairs[across].value(own) === markedName) };
  // One or two dots say little, so they are shown among those of their best partner.
  const few = pairs[across].levels.length < Math.min(FEWEST_DOTS, pairs[axis].levels.length);
  if (few && rows.length) {
    const marked = view.marked ?? rows[0];
    view = { rows: rowsOf(across, pairs[across].codes[marked]), across: axis, marked };
  }
  const row = view.marked;
  const note = byId("picked");
  note.classList.toggle("idle", row === undefined);
  if (row === undefined) {
    note.replaceChildren(
      "Point at a dot for its name, or click it for details. Drag to zoom, and double-click to go back.",
    );
  } else if (few && rows.length === 1) {
    note.replaceChildren(
      `The ring marks ${pairs[view.across].text(row)} among the other ${nounOf(view.across)}s.`,
    );
  } else {
    const link = linked(pairs[view.across], view.across).draw(row);
    note.replaceChildren("Ringed: ", link, ". ", describePair(row).join(" "));
  }
  const lead = row ?? view.rows[0];
  return Promise.all([plotVolcano(), plotReplicates(), showBehindPair(lead), showSides(lead)]);
}

// Search.

/** Find names that hold every word: whole matches first, then beginnings, then by their hits. */
function findSubjects(text) {
  const wanted = text.trim().toLowerCase();
  const tests = wordTests(wanted);
  const matches = AXES.flatMap((axis) =>
    pairs[axis].levels.flatMap((name, code) => {
      const folded = name.toLowerCase();
      if (!tests.every((test) => test(folded))) return [];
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
    address.open({ [axis]: name });
  };
  const option = (match, place) => {
    const hits = match.judged ? counted(match.hits, "hit") : "cannot tell";
    const note = element("small", {}, `${nounOf(match.axis)} · ${hits}`);
    const name = element("span", {}, match.name);
    const item = element("li", { role: "option", id: `${list.id}-${place}` }, name, note);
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
for (const id of ["across", "upward"]) {
  byId(id).append(...replicates.map(({ title }) => new Option(shortened(title), title)));
  byId(id).onchange = () => {
    address.note({ [id]: byId(id).value });
    followAddress(address.read());
  };
}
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
  const onPick = (row) => address.open({ [across]: pairs[across].value(row) });
  await plotEffects(byId("effects"), { rows, across }, { onPick });
}
if (screen.heatmap) await plotHeatmap();
if (further.gene_sets) {
  const { perturbation, ...others } = further.gene_sets;
  const columns = [linked(perturbation, screen.setsOf), ...Object.values(others)];
  new Table(byId("pathways"), columns, rowsWhere(perturbation.length), { choices: pathwayChoices() });
}
byId("every-hit")?.addEventListener(
  "toggle",
  () => pairTable(byId("all-hits"), AXES, bestFirst(rowsWhere(pairs.gene.length, isHit))),
  { once: true },
);
address.followers.push(followAddress);
