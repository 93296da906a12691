// Unpacks the records of hosts.py and records.py. A stage is the cloud before
// the plan or after it; without a plan there is one.

const data = JSON.parse(byId('data').textContent);
const resourceName = (name) => (Object.hasOwn(data.names, name) ? data.names[name] : name);

function unpackStage(records, hostRecords) {
  const hosts = hostRecords.map((record, position) => {
    const host = {...record, position, findings: []};
    host.guests = record.guests.map(
      ([uuid, name, project, flavor, vcpus, memory, state, pins, pages]) => (
        {uuid, name, project, flavor, vcpus, memory, state, pins, pages, host}));
    return host;
  });
  const groups = records.groups.map((group) => ({...group, findings: []}));
  const groupsByUuid = new Map(groups.map((group) => [group.uuid, group]));
  const findings = records.findings.map((kind, position) => ({
    ...kind,
    position,
    items: kind.items.map(([about, subject, name, project, message, commands, places, around]) => {
      const finding = {
        about, subject, name, project, message, commands, kind, position,
        hosts: places.map((place) => hosts[place]),
        related: around.map((place) => hosts[place]),
      };
      for (const host of finding.hosts) host.findings.push(finding);
      if (about === 'group') groupsByUuid.get(subject)?.findings.push(finding);
      return finding;
    }),
  }));
  return {
    ...records, hosts, groups, findings,
    hostless: records.hostless.map(
      ([uuid, name, project, state]) => ({uuid, name, project, state})),
    hostsByName: new Map(hosts.map((host) => [host.name, host])),
    hostLosses: new Map(records.losses.host.map((loss) => [loss.lost, loss])),
  };
}

const changed = new Map(data.plan?.changed);
const stages = data.stages.map((records, index) => unpackStage(
  records,
  data.hosts.map((host, position) => (index && changed.get(position)) || host)));
const madeMoves = (data.plan?.moves ?? []).filter((move) => !move.omission);
const departures = groupBy(madeMoves, (move) => move.source);
const arrivals = groupBy(madeMoves, (move) => move.destination);

/** What the reader has chosen to see. */
const shown = {stage: null, view: null, query: null, host: null, matches: null};

function stageName() {
  if (!data.plan) return '';
  return shown.stage === stages[0] ? 'before the plan' : 'after the plan';
}

/** Findings come with their failures first. */
const worstOf = (findings) => findings[0]?.kind.severity;

function statesOf(host) {
  return [host.down && 'down', (host.disabled || host.cellDisabled) && 'disabled'].filter(Boolean);
}

const rackLabel = (name) => (/^rack/i.test(name) ? name : `rack ${name}`);
const racksOf = (host) => host.racks.map(rackLabel).join(', ') || 'in no rack';

/** Whether the host may be fuller than its figure for this view says. */
const isAtLeast = (host, view) => host.cpuUnsure && ['cpu', 'fullest'].includes(view);

/** Whether a host without a figure for this view may still have the resource. */
function isUnknown(host, view) {
  if (view === 'busy') return host.resources.some(([name]) => name === 'VCPU');
  // Placement does not count the devices of nova's PCI pools.
  const mayHavePci = host.pci.length > 0 || lacks('host-topology', 'hardware');
  return !host.inPlacement || (view === 'devices' && mayHavePci);
}

const loadGauge = (host, view = 'fullest') => (host.loads[view] === null && isUnknown(host, view)
  ? 'not known' : gauge(host.loads[view], isAtLeast(host, view)));

const lacks = (...kinds) => kinds.some((kind) => data.gaps.includes(kind));
const numaUnread = (host) => lacks('host-topology') && !host.numaNodes.length;
