"""One module for each subcommand.

Each has ``HELP``, ``add_arguments()`` and ``run()``. It may name more output
formats in ``FORMATS`` (None if it takes no ``--format``), and set
``READS_CONFIG`` to False. It imports what loads nova or the OpenStack SDK only
inside a function, so that ``--help`` is quick and works without them.
"""
