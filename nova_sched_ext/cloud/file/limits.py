"""How large a cloud file may be: ten times a 10,000-host cloud, or so."""

FILE_BYTES = 512 * 1024 * 1024
#: Keys, values, lists and mappings, with every alias written out.
VALUES = 60_000_000
#: What aliases may add to the values that are in the text.
ALIASED_VALUES = 10_000_000
DEPTH = 32
HOSTS = 100_000
PROVIDERS = 1_000_000
#: Existing and requested ones together.
GUESTS = 2_000_000
#: Linux numbers its CPUs below this.
CPUS = 8192
NUMA_NODES = 64
#: Nova and Placement keep amounts in 32 bits.
AMOUNT = 2**31 - 1
