// Search by host, rack, zone, guest, project, flavor or server group.

// A word such as "db" is part of many IDs, so an ID needs this long a start.
const SHORTEST_ID = 8;

const searchText = () => shown.query.trim().toLowerCase();
const named = (query, ...names) => names.some((name) => name?.toLowerCase().includes(query));
const identified = (query, id) => query.length >= SHORTEST_ID && id.startsWith(query);

function hostMatches(host, query) {
  const places = [
    host.zone, `zone ${host.zone}`, ...host.aggregates,
    ...host.racks.flatMap((rack) => [rack, rackLabel(rack), `${host.zone}/${rack}`]),
  ];
  // A place must be named in full, or "rack 1" would find rack 10 too.
  return places.some((place) => place.toLowerCase() === query)
    || named(query, host.name, host.service) || identified(query, host.uuid);
}

function guestMatches(guest, query) {
  // Keystone's projects are IDs, but a cloud file may give them names.
  const project = /^[0-9a-f-]{32,36}$/.test(guest.project)
    ? identified(query, guest.project) : named(query, guest.project);
  return project || named(query, guest.name, guest.flavor) || identified(query, guest.uuid);
}

function search() {
  const query = searchText();
  if (!query) {
    fill(byId('matches'));
    fill(byId('results'));
    highlightHosts(null);
    return;
  }
  const {stage} = shown;
  const hosts = stage.hosts.filter((host) => hostMatches(host, query));
  const guests = [...stage.hosts.flatMap((host) => host.guests), ...stage.hostless]
    .filter((guest) => guestMatches(guest, query));
  const groups = stage.groups.filter(
    (group) => named(query, group.name) || identified(query, group.uuid));
  const exactFirst = (a, b) => (
    (b.name.toLowerCase() === query) - (a.name.toLowerCase() === query) || inOrder(a.name, b.name));

  const positions = new Set(hosts.map((host) => host.position));
  for (const {host} of guests) if (host) positions.add(host.position);
  for (const {members} of groups) for (const [, place] of members) positions.add(place);
  highlightHosts(positions);

  const found = hosts.length + guests.length + groups.length;
  fill(byId('matches'),
    found
      ? `Found ${counted(hosts.length, 'host')}, ${counted(guests.length, 'guest')} and `
        + `${counted(groups.length, 'server group')}. The map shows where they are.`
      : 'Nothing matches.',
    query.length < SHORTEST_ID && /^[0-9a-f]+$/.test(query)
      && ` To find a UUID or a project ID, type at least its first ${SHORTEST_ID} characters.`);
  fill(byId('results'), found > 0 && el('div.panel',
    part('Hosts', hosts.length > 0 && table(
      ['Host', 'Zone', 'Rack', '#Guests', 'Fullest resource'], hosts.sort(exactFirst),
      (host) => hostRow(host), 5)),
    part('Guests', guests.length > 0 && table(
      ['Guest', 'Host', 'Project', 'Flavor', 'State'], guests.sort(exactFirst),
      (guest) => [
        guest.name, guest.host ? hostLink(guest.host.name) : 'on no host',
        guest.project, guest.flavor, guest.state],
      5)),
    part('Server groups', groups.length > 0 && groupTable(groups.sort(exactFirst), 5))));
}
