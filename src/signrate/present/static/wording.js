// Put one perturbation, gene or pair into sentences. `screen` and `pairs` are explorer.js's.

const MOST_NAMED = 5;

function capitalized(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function nounOf(axis) {
  return axis === "gene" ? screen.words.gene : screen.words.perturbation;
}

function effectOf(row) {
  const error = pairs.error.isMissing(row) ? "" : ` ± ${pairs.error.text(row)}`;
  return pairs.effect.isMissing(row) ? "not measured" : pairs.effect.text(row) + error;
}

function replicatesAgreeing(row) {
  const measured = replicates.filter((column) => !column.isMissing(row));
  const sign = Math.sign(pairs.effect.value(row));
  const agreeing = measured.filter((column) => Math.sign(column.value(row)) === sign);
  return { agreeing: agreeing.length, measured: measured.length };
}

function tooltipOf(row, axis) {
  const q = pairs.q.isMissing(row) ? "" : `, q = ${pairs.q.text(row)}`;
  const effect = `${screen.words.effectTitle}: ${effectOf(row)}`;
  return [pairs[axis].text(row), effect, capitalized(pairs.result.text(row)) + q];
}

/** Return a pair's verdict, then the figures behind it. */
function describePair(row) {
  const [name, gene] = [pairs.perturbation.text(row), pairs.gene.text(row)];
  const q = `q = ${pairs.q.text(row)}`;
  const verdicts = {
    [UP]: `${name} → ${gene}: up, a hit with ${q}.`,
    [DOWN]: `${name} → ${gene}: down, a hit with ${q}.`,
    [NOT_A_HIT]: `${name} → ${gene}: not a hit (${q}), which does not rule out an effect.`,
    [CANNOT_TELL]: `Cannot tell whether ${name} changes ${gene}: there is no q-value for it.`,
  };
  const verdict = verdicts[pairs.result.codes[row]];
  if (pairs.effect.isMissing(row)) return [verdict, "The effect was not measured."];
  const { agreeing, measured } = replicatesAgreeing(row);
  const support = [`${agreeing} of ${counted(measured, screen.words.replicate)}`];
  if (pairs.guides?.value(row) > 0) {
    support.push(`${pairs.agreeing.text(row)} of ${counted(pairs.guides.value(row), "guide")}`);
  }
  const figures = `The effect is ${effectOf(row)} (${screen.words.effect})`;
  const sentences = [verdict, `${figures}, and has this sign in ${support.join(" and ")}.`];
  if (pairs.first) {
    const [first, second] = [pairs.first, pairs.second].map((own) => `${own.title}: ${own.text(row)}`);
    sentences.push(`${first}. ${second}.`);
  }
  if (pairs.lowest && !pairs.lowest.isMissing(row)) {
    sentences.push(`${pairs.lowest.title}: ${pairs.lowest.text(row)}.`);
  }
  return sentences;
}

/** Answer "what does it do, and how sure am I?", the verdict first. `rows` start with the best. */
function describeSubject(axis, code, rows) {
  const name = pairs[axis].levels[code];
  const sentences =
    rows.length === 1 && isWhole(axis, code)
      ? describePair(rows[0])
      : describeHits(axis, code, rows);
  if (axis === "perturbation") sentences.push(...describePerturbation(code));
  else if (level && !level.isMissing(code)) {
    sentences.push(
      `The level of ${name} in the controls is ${level.text(code)} (${screen.words.level}).`,
    );
  }
  if (!isWhole(axis, code)) {
    const noun = nounOf(otherAxis(axis));
    const all = counted(pairs[otherAxis(axis)].levels.length, noun);
    sentences.push(
      `To stay small, this page has ${formatNumber(rows.length)} of the ${all} for ${name}. ` +
        "hits.tsv has every hit, and the folder all_pairs has everything.",
    );
  }
  return sentences;
}

function describeHits(axis, code, rows) {
  const name = pairs[axis].levels[code];
  const other = otherAxis(axis);
  const hits = rows.filter(isHit);
  const { up, down, judged } = tallies[axis][code];
  const named = (some) =>
    Array.from(
      some.slice(0, MOST_NAMED),
      (row) => `${pairs[other].text(row)} (${pairs.effect.text(row)})`,
    );

  if (up + down === 0) {
    const measured = rows.filter((row) => !pairs.effect.isMissing(row));
    const size = (row) => Math.abs(pairs.effect.value(row));
    const largest = named(measured.sort((a, b) => size(b) - size(a))).join(", ");
    const which = isWhole(axis, code) ? "The largest effects" : "The largest effects on this page";
    const leads = largest ? [`${which}, none of them confirmed: ${largest}.`] : [];
    if (!judged) {
      const reason = screen.obstacle ?? "There is no q-value for it, as too little was measured.";
      const question = axis === "gene" ? `what changes ${name}` : `what ${name} does`;
      return [`Cannot tell ${question}.`, reason, ...leads];
    }
    const best = rows.length && !pairs.q.isMissing(rows[0]) && isWhole(axis, code);
    return [
      `${name} has no hits at q ≤ ${screen.q}${best ? `; its best q-value is ${pairs.q.text(rows[0])}` : ""}.`,
      "That does not show that nothing changes: an effect may be too small for this screen to confirm.",
      ...leads,
    ];
  }

  const tested = screen.listedPairs
    ? counted(rows.length, `listed ${nounOf(other)}`)
    : counted(pairs[other].levels.length, nounOf(other));
  const share = `${formatNumber(up + down)} of ${tested}`;
  const split = `${formatNumber(up)} up and ${formatNumber(down)} down`;
  const verb = axis === "gene" ? "is changed by" : "changes";
  const sentences = screen.contrast
    ? [`${name} has hits in ${share}: ${split}.`, screen.contrast]
    : [`${name} ${verb} ${share}: ${split}.`];
  if (!hits.length) return sentences;
  for (const [direction, result] of Object.entries({ Down: DOWN, Up: UP })) {
    const some = named(hits.filter((row) => pairs.result.codes[row] === result)).join(", ");
    if (some) sentences.push(`${direction}, surest first (${screen.words.effect}): ${some}.`);
  }
  sentences.push(describeSureness(hits));
  const matched = screen.decoyHits.filter((count) => count >= up + down).length;
  if (axis === "perturbation" && matched && !screen.listedPairs) {
    const decoys = counted(screen.decoyHits.length, "decoy control");
    sentences.push(`Take care: ${formatNumber(matched)} of ${decoys} got at least as many hits.`);
  }
  return sentences;
}

function describeSureness(hits) {
  const [best, worst] = [pairs.q.text(hits[0]), pairs.q.text(hits.at(-1))];
  const range = best === worst ? `q = ${best}` : `the q-values run from ${best} to ${worst}`;
  const unanimous = hits.filter((row) => {
    const { agreeing, measured } = replicatesAgreeing(row);
    return agreeing === measured;
  });
  const share = `${formatNumber(unanimous.length)} of ${counted(hits.length, "hit")}`;
  const limit = Number((100 * screen.q).toPrecision(3));
  return (
    `How sure: ${range}. Every ${screen.words.replicate} gives the same sign for ${share}. ` +
    `Of all the screen's hits, at most ${limit}% are expected to have the wrong sign.`
  );
}

function describePerturbation(code) {
  const sentences = [];
  if (ranking.own && !ranking.own.isMissing(code)) {
    const q = ranking.ownQ.value(code);
    let verdict = "no q-value";
    if (!Number.isNaN(q))
      verdict = `${q <= screen.q ? "a hit" : "not a hit"}, q = ${ranking.ownQ.text(code)}`;
    sentences.push(`Its effect on its own gene is ${ranking.own.text(code)} (${verdict}).`);
  }
  if (ranking.guides && !ranking.guides.isMissing(code) && pairs.gene.levels.length > 1) {
    sentences.push(
      `Its separate guides agree with its hits ${ranking.guides.text(code)} of the time.`,
    );
  }
  if (ranking.treated) {
    const controls = ranking.controls.value(code);
    const against = controls ? `, against ${counted(controls, `control ${screen.words.row}`)}` : "";
    sentences.push(
      `Measured in ${counted(ranking.treated.value(code), screen.words.row)}${against}.`,
    );
  }
  return sentences.length ? [sentences.join(" ")] : [];
}
