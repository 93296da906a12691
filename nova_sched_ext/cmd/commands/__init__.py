"""One module for each command of ``flags``, with a function ``run``.

A module is imported only when its command runs, so it may import nova.
"""
