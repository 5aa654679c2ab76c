// What an open entry shows beyond its volcano: doses, an interaction's sides, guides, pathways and
// similar perturbations. `screen`, `pairs`, `further` and `view` are explorer.js's.

/** Find the rows of a further table that have these labels. */
function rowsNamed(table, labels) {
  const tests = Object.entries(labels).map(([key, name]) => {
    const code = table[key].levels.indexOf(name);
    return (row) => table[key].codes[row] === code;
  });
  return rowsWhere(table.perturbation.length, (row) => tests.every((test) => test(row)));
}

/** Fill one of the entry's panels with some rows of a further table, or hide it if there are none. */
function showRows(key, heading, labels, options = {}) {
  const panel = byId(`${key}-panel`);
  if (!panel) return [];
  const table = further[key];
  const rows = labels ? rowsNamed(table, labels) : [];
  panel.hidden = !rows.length;
  if (panel.hidden) return rows;
  panel.querySelector("h3").textContent = heading;
  const columns = Object.entries(table).map(([name, column]) => {
    if (name === "neighbour") return linked(column, "perturbation");
    return column.with({ savedOnly: name in labels });
  });
  const name = [...Object.values(labels), key];
  new Table(byId(`entry-${key}`), columns, rows, { name, ...options });
  return rows;
}

function pathwayChoices() {
  const { certified } = further.gene_sets;
  return { "All rows": null, Hits: (row) => certified.value(row) === "yes" };
}

function showPathwaysAndNeighbours(axis, name) {
  const own = (wanted) => (axis === wanted ? { perturbation: name } : null);
  if (further.gene_sets) {
    const choices = pathwayChoices();
    showRows("gene_sets", `Pathways of ${name}`, own(screen.setsOf), { choices });
  }
  showRows("neighbours", `What resembles ${name}?`, own("perturbation"));
}

/** The perturbations that share this one's first label, such as a drug's doses, in their order. */
function relativesOf(code) {
  if (!ranking.family) return [];
  const { codes } = ranking.family;
  return [...ranking.perturbation.sort(rowsWhere(codes.length, (row) => codes[row] === codes[code]))];
}

/** Show what lies behind one pair's effect. */
function showBehindPair(row) {
  const known = row !== undefined;
  const [perturbation, gene] = known ? AXES.map((axis) => pairs[axis].value(row)) : [];
  const labels = known ? { perturbation, gene } : null;
  const title = `${perturbation} → ${gene}`;
  const options = { heading: title, name: [perturbation, gene], title: screen.words.effectTitle };
  const drawn = [];

  const guides = showRows("guides", `The guides of ${title}`, labels);
  if (guides.length) {
    const { guide, effect } = further.guides;
    const points = Array.from(guides, (own) => ({ label: guide.text(own), y: effect.value(own) }));
    drawn.push(drawSeries(byId("guides"), points, { ...options, level: pairs.effect.value(row) }));
  }

  const doses = showRows("doses", `The series of ${title}`, labels);
  if (doses.length) {
    const { dose, effect, effect_se: error, q_value: q } = further.doses;
    const points = Array.from(dose.sort(doses), (own) => ({
      label: dose.text(own),
      y: effect.value(own),
      error: error.value(own),
      hit: q.value(own) <= screen.q,
    }));
    const look = { title: "Effect against the controls", across: dose.title, joined: true };
    drawn.push(drawSeries(byId("doses"), points, { ...options, ...look }));
  }

  if (byId("relatives-panel")) drawn.push(showRelatives(row));
  return Promise.all(drawn);
}

function showRelatives(row) {
  const code = pairs.perturbation.codes[row];
  const relatives = row === undefined ? [] : relativesOf(code);
  const ofGene = relatives.length > 1 ? rowsOf("gene", pairs.gene.codes[row]) : [];
  const rowOf = new Map(Array.from(ofGene, (own) => [pairs.perturbation.codes[own], own]));
  byId("relatives-panel").hidden = relatives.filter((other) => rowOf.has(other)).length < 2;
  if (byId("relatives-panel").hidden) return null;
  const [family, gene] = [ranking.family.value(code), pairs.gene.value(row)];
  const points = relatives.map((other) => ({
    label: ranking.perturbation.value(other).slice(`${family} / `.length),
    y: pairs.effect.value(rowOf.get(other)),
    error: pairs.error.value(rowOf.get(other)),
    hit: isHit(rowOf.get(other)),
  }));
  return drawSeries(byId("relatives"), points, {
    heading: `${family} → ${gene}`,
    name: [family, gene],
    title: screen.words.effectTitle,
    across: screen.words.variant,
    joined: true,
  });
}

/** Set an interaction's two effects against each other, and one pair's side by side. */
function showSides(row) {
  if (!pairs.first) return null;
  const sides = [pairs.second, pairs.first];
  const [x, y] = sides.map((column) => (own) => column.value(own));
  const titles = sides.map(({ title }) => title);
  const points = sides.map((column) => ({ label: column.title, y: column.value(row) }));
  const name = row === undefined ? [] : AXES.map((axis) => pairs[axis].value(row));
  const options = { heading: name.join(" → "), name, title: "Effect against the controls" };
  return Promise.all([
    plotPairs(byId("sides"), view, x, y, { titles, diagonal: true }),
    drawSeries(byId("two-effects"), points, options),
  ]);
}
