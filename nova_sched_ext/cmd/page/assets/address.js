// The address holds what the reader has chosen, so that Back, a reload and a
// link to a colleague all show the same. It looks like
// #map?host=db-1&view=cpu&q=shop&stage=after, and every part is optional.

function parseAddress(hash) {
  const [section, ...query] = hash.replace(/^#/, '').split('?');
  return {section, ...Object.fromEntries(new URLSearchParams(query.join('?')))};
}

function formatAddress({section = '', ...choices}) {
  const query = new URLSearchParams(Object.entries(choices).filter(([, value]) => value));
  return `#${section}${String(query) && `?${query}`}`;
}

/** Changes some parts of the address, and shows the result. */
function go(changes, {replace = false} = {}) {
  const address = formatAddress({...parseAddress(location.hash), ...changes});
  if (address !== (location.hash || '#')) {
    history[replace ? 'replaceState' : 'pushState']({}, '', address);
  }
  showAddress();
}

function link(label, changes) {
  const element = el('a.link', label);
  element.href = formatAddress(changes);
  return element;
}

const hostLink = (name) => (shown.stage.hostsByName.has(name) ? link(name, {host: name}) : name);

/** A link within the page changes only the parts that it names. */
function followLink(event) {
  const anchor = event.target.closest('a[href^="#"]');
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const {section, ...choices} = parseAddress(anchor.hash);
  go(section ? {section, host: null, ...choices} : choices);
  byId(section)?.scrollIntoView();
}
