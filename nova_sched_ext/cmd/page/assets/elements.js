// Builds elements. A string always becomes a text node, so no name from the
// cloud is ever read as markup.
'use strict';

const PAGE_SIZE = 50;

const byId = (id) => document.getElementById(id);
const inOrder = new Intl.Collator('en', {numeric: true}).compare;
const number = new Intl.NumberFormat('en', {maximumFractionDigits: 1}).format;
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
const gib = (megabytes) => `${number(megabytes / 1024)} GiB`;

/** el('td.number', ...children). Arrays are flattened, and null is left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(' ');
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) {
      element.append(child);
    }
  }
  return element;
}

function button(selector, label, action) {
  const element = el(`button.${selector}`, label);
  element.addEventListener('click', action);
  return element;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const sortedEntries = (map) => [...map].sort((a, b) => inOrder(a[0], b[0]));
const spaced = (items) => items.map((item) => [item, ' ']);

function mark(severity) {
  const sign = {failure: '✕', warning: '!'}[severity] ?? '?';
  const element = el(`b.mark.${sign === '?' ? 'unknown' : severity}`, sign);
  element.setAttribute('aria-hidden', 'true');
  return element;
}

function level(percent) {
  if (percent === null) return 'none';
  if (percent >= 90) return 'full';
  if (percent >= 75) return 'high';
  return percent >= 50 ? 'medium' : 'low';
}

function gauge(percent, isAtLeast = false) {
  if (percent === null) return '–';
  const filled = el('i');
  filled.style.width = `${Math.min(percent, 100)}%`;
  return el(`span.gauge.${level(percent)}`, el('span.bar', filled),
    el('span', `${isAtLeast ? '≥' : ''}${percent}%`));
}

/** How many items the reader has unfolded of each list, for when it is redrawn. */
const unfolded = new Map();

/** Puts the first items into the parent, and returns a button for the rest. */
function paged(key, parent, items, build, pageSize = PAGE_SIZE) {
  let shown = 0;
  const status = el('span');
  const footer = el('p.more', status, ' ', button('link', 'Show more', () => {
    const first = shown;
    // Doubling reaches the end of any list in a few clicks.
    const count = Math.max(shown, 4 * pageSize);
    unfolded.set(key, shown + count);
    show(count);
    parent.children[first].tabIndex = -1;
    parent.children[first].focus();
  }));
  function show(count) {
    for (const item of items.slice(shown, shown + count)) {
      parent.append(build(item));
    }
    shown = Math.min(shown + count, items.length);
    status.textContent = `The first ${number(shown)} of ${number(items.length)}.`;
    footer.hidden = shown === items.length;
  }
  show(Math.max(pageSize, unfolded.get(key) ?? 0));
  return footer;
}

/** A heading that starts with # is that of a column of numbers. */
function table(headings, items, cellsOf, pageSize) {
  const kinds = headings.map((text) => (text[0] === '#' ? '.number' : ''));
  const labels = headings.map((text) => text.replace('#', ''));
  const head = labels.map((label, i) => el(`th${kinds[i]}`, label));
  const body = el('tbody');
  const row = (item) => el('tr', cellsOf(item).map((content, i) => {
    const cell = el(`td${kinds[i]}`, el('div', content));
    // A narrow window shows each cell on a line of its own, after this label.
    cell.dataset.label = labels[i];
    return cell;
  }));
  const more = paged(labels.join(), body, items, row, pageSize);
  return [el('div.scroll', el('table.stacks', el('thead', el('tr', head)), body)), more];
}

/** The first few names, with a button for the others. */
function few(names, build = (name) => name) {
  const most = 8;
  const listed = (some) => some.map((name, i) => [i > 0 && ', ', build(name)]);
  const key = names.slice(0, most).join();
  if (names.length <= most || unfolded.has(key)) return listed(names);
  const list = el('span', listed(names.slice(0, most)), ' ',
    button('link', `and ${number(names.length - most)} more`, () => {
      unfolded.set(key, names.length);
      fill(list, listed(names)).tabIndex = -1;
      list.focus();
    }));
  return list;
}

/** A code after its meaning. The code of another package has none. */
const explained = (code, meaning) => (meaning
  ? [meaning, ' ', el('code', code)] : el('code', code));
