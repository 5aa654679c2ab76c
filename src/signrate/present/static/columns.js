// Unpack the columns that columns.py packs, and spell their values.

const MINUS = "−";
const PLAIN_NUMBER = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 15 });

function formatNumber(number, style = "") {
  const size = Math.abs(number);
  if (style === "percent") return `${Math.round(100 * number)}%`;
  if (style === "chance" && number === 0) return "<1e-38"; // Too small for a stored number.
  let text;
  if (size === Infinity) text = "∞";
  else if (size !== 0 && (size < 0.001 || size >= 1e15)) text = size.toExponential(1);
  else if (style === "exact") text = String(size);
  else if (style === "signed" && size > 0 && size < 100) text = size.toPrecision(3);
  else text = PLAIN_NUMBER.format(size);
  if (number < 0) return MINUS + text;
  return style === "signed" && number > 0 ? `+${text}` : text;
}

function counted(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const PREFIXES = { p: 1e-12, n: 1e-9, u: 1e-6, µ: 1e-6, μ: 1e-6, m: 1e-3 };
const NUMBER_IN_LABEL = /(\d+(?:\.\d+)?(?:e-\d+)?)(?: ?([pnuµμm])m\b)?/;

/** Cut a label into text and numbers, so that 0.03 comes before 0.1, and 10 nM before 1 uM. */
function naturalKey(label) {
  const parts = label.toLowerCase().split(NUMBER_IN_LABEL);
  return parts.flatMap((part, place) => {
    if (place % 3 === 0) return part;
    return place % 3 === 1 ? Number(part) * (PREFIXES[parts[place + 1]] ?? 1) : [];
  });
}

function compareKeys(a, b) {
  const place = a.findIndex((part, i) => part !== b[i]);
  if (place < 0 || place >= b.length) return a.length - b.length;
  return a[place] < b[place] ? -1 : 1;
}

/** Row `i` holds `levels[codes[i]]`. The code after the last level means missing. */
class Column {
  constructor(fields) {
    Object.assign(this, fields);
  }

  static async unpack(packed) {
    const text = atob(packed.codes);
    const compressed = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) compressed[i] = text.charCodeAt(i);
    const stream = new Response(compressed).body.pipeThrough(new DecompressionStream("deflate"));
    const planes = new Uint8Array(await new Response(stream).arrayBuffer());

    const rows = planes.length / packed.width;
    const codes = new (packed.width > 2 ? Uint32Array : Uint16Array)(rows);
    for (let plane = 0; plane < packed.width; plane++) {
      for (let row = 0; row < rows; row++) codes[row] |= planes[plane * rows + row] << (8 * plane);
    }
    const levels = packed.numeric ? packed.levels.map(Number) : packed.levels;
    return new Column({ ...packed, codes, levels });
  }

  /** Unpack an object of packed columns into one with the same keys. */
  static async unpackAll(packed) {
    const columns = await Promise.all(Object.values(packed).map(Column.unpack));
    return Object.fromEntries(Object.keys(packed).map((key, place) => [key, columns[place]]));
  }

  /** Make a column of some strings. */
  static of(title, texts) {
    return new Column({ title, levels: texts, codes: rowsWhere(texts.length) });
  }

  /** Return a copy with some fields changed. */
  with(fields) {
    return new Column({ ...this, ...fields });
  }

  get length() {
    return this.codes.length;
  }

  isMissing(row) {
    return this.codes[row] === this.levels.length;
  }

  value(row) {
    return this.levels[this.codes[row]] ?? NaN;
  }

  text(row) {
    if (this.isMissing(row)) return this.missing;
    return this.numeric ? formatNumber(this.value(row), this.style) : this.value(row);
  }

  /** For each code, its level's place in rising order. Numbers arrive in that order. */
  places() {
    const order = [...this.levels.keys()];
    if (!this.numeric && !this.ordered) {
      const keys = this.levels.map(naturalKey);
      order.sort((a, b) => compareKeys(keys[a], keys[b]));
    }
    const places = new Uint32Array(order.length);
    order.forEach((code, place) => (places[code] = place));
    return places;
  }

  /** Sort rows by counting, which is stable and quick for a million. Missing values come last. */
  sort(rows, descending = false) {
    const last = this.levels.length;
    const keys = [...this.places()].map((place) => (descending ? last - 1 - place : place));
    keys.push(last);
    const starts = new Uint32Array(last + 2);
    for (const row of rows) starts[keys[this.codes[row]] + 1]++;
    for (let key = 1; key <= last; key++) starts[key] += starts[key - 1];
    const sorted = new Uint32Array(rows.length);
    for (const row of rows) sorted[starts[keys[this.codes[row]]]++] = row;
    return sorted;
  }
}

/** The numbers of the rows, out of `length`, that pass a test. */
function rowsWhere(length, passes = () => true) {
  const rows = new Uint32Array(length);
  let found = 0;
  for (let row = 0; row < length; row++) if (passes(row)) rows[found++] = row;
  return rows.slice(0, found);
}
