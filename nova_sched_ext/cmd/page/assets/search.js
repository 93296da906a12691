// Search by host, guest, project or server group.

function search() {
  const query = byId('search').value.trim().toLowerCase();
  if (!query) {
    fill(byId('matches'));
    fill(byId('results'));
    highlightHosts(null);
    return;
  }
  const {stage} = shown;
  const named = (...names) => names.some((name) => name?.toLowerCase().includes(query));
  // A word such as "db" is part of many UUIDs, so these need a longer start.
  const identified = (uuid) => query.length >= 8 && uuid.startsWith(query);
  const hosts = stage.hosts.filter((host) => named(host.name, host.service));
  const guests = [...stage.hosts.flatMap((host) => host.guests), ...stage.hostless]
    .filter((guest) => named(guest.name, guest.project) || identified(guest.uuid));
  const groups = stage.groups.filter((group) => named(group.name) || identified(group.uuid));
  const exactFirst = (a, b) => (
    (b.name.toLowerCase() === query) - (a.name.toLowerCase() === query) || inOrder(a.name, b.name));

  const positions = new Set(hosts.map((host) => host.position));
  for (const {host} of guests) if (host) positions.add(host.position);
  for (const {members} of groups) for (const [, place] of members) positions.add(place);
  highlightHosts(positions);

  const found = hosts.length + guests.length + groups.length;
  fill(byId('matches'), found
    ? `Found ${counted(hosts.length, 'host')}, ${counted(guests.length, 'guest')} and `
      + `${counted(groups.length, 'server group')}. The map shows where they are.`
    : 'Nothing matches.');
  fill(byId('results'), found > 0 && el('div.panel',
    part('Hosts', hosts.length > 0 && table(
      ['Host', 'Zone', 'Rack', '#Guests', 'Fullest resource'], hosts.sort(exactFirst),
      (host) => [
        hostLink(host.name), host.zone, host.racks.join(', '),
        number(host.guests.length), gauge(host.loads.fullest)],
      5)),
    part('Guests', guests.length > 0 && table(
      ['Guest', 'Project', 'Flavor', 'State', 'Host'], guests.sort(exactFirst),
      (guest) => [
        guest.name, guest.project, guest.flavor, guest.state,
        guest.host ? hostLink(guest.host.name) : 'on no host'],
      5)),
    part('Server groups', groups.length > 0 && groupTable(groups.sort(exactFirst), 5))));
}
