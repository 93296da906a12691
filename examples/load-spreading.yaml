version: 1
description: >
  LoadSpreadWeigher fills a zone's hosts evenly, even in a burst that no
  compute has reported yet.

hosts:
  - {name: host, count: 3, cores: 4}

flavors:
  - {name: small, vcpus: 2}

requests:
  - {flavor: small, count: 9, mode: burst}
