"""What joins the plugin's rules to a running nova-scheduler.

Nova loads the classes in ``filters`` and ``weights``, and shares each between
its threads. They keep no state of their own, and work through this package.

One request goes as follows.

1. ``hook`` wraps nova's ``select_destinations`` and makes a ``Request``
   (``request.py``), which holds all that is learnt about the request.
   ``current.py`` finds it again for each filter and weigher.
2. The hook has the prefilters amend each ``Query`` on its way to Placement.
   The traits and usage in the reply become a ``Usage``.
3. Each of our filters makes its ``Rule`` (``rules``) and shows it every
   ``Host``. A rule does no I/O itself. It asks the request's ``facts``, and
   passes plain values to a function in ``policy``, which may refuse the host.
4. The weighers rank the hosts that are left (``weighing``).
5. After nova has claimed a host, the hook has each rule look again, and gives
   the claim back if a parallel request took the same room.
6. If no host is found, ``hook.diagnosis`` works out why, for the operator's
   log and the user's fault.

With the hook off, only steps 3 and 4 run, and the facts read Placement
themselves. ``evaluator`` runs steps 2 to 4 on a cloud in memory, with facts of
its own. What a worker remembers between requests is in module variables.
"""
