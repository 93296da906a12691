"""One module for each subcommand.

Each has ``HELP``, ``add_arguments()`` and ``run()``, and may name more output
formats in ``FORMATS``. It imports nova only in ``run()``, so that ``--help``
answers at once.
"""
