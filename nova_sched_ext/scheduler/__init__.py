"""What joins the plugin's rules to a running nova-scheduler.

Nova loads the classes in ``filters`` and ``weights``, and shares each between
its threads. They therefore keep no state, and do their work with this package.

One request goes as follows.

1. ``hook`` wraps nova's ``select_destinations`` and makes a ``Request``
   (``request.py``), which holds all that is learnt about the request.
   ``current.py`` finds it again for each filter and weigher.
2. The prefilters amend each ``Query`` on its way to Placement
   (``amending.py``). The traits and usage in the reply become a ``Usage``.
3. Each of our filters makes its ``Rule`` (``rules``) and shows it every
   ``Host``. A rule does no I/O itself. It asks the request's ``facts``, and
   passes plain values to a function in ``policy``, which may give a
   ``Refusal``.
4. The weighers rank the hosts that are left (``weighing``).
5. After nova has claimed a host, the hook has each rule look again, and gives
   the claim back if a parallel request took the same room.
6. If no host is found, ``hook.diagnosis`` works out why, for the operator's
   log and the user's fault.

With the hook off, only steps 3 and 4 run, and the facts read Placement
themselves. The tools run steps 2 to 4 on a cloud in memory, with the facts of
``evaluator``. That is why they reach the scheduler's own verdicts.
"""
