"""Turns a goal into moves. A solver proposes, and the evaluator decides.

To follow a plan, start at its module in ``goals``.

1. ``plans.drafting`` opens a ``draft``, which judges and records each move,
   within the operator's ``limits`` and a few ``extra_constraints``.
2. A greedy plan sends each guest to the first of its ``destinations``.
   ``emptying`` does this for guests that must leave their hosts.
3. ``search`` then improves the plan for a ``goal``, on some hosts at a time.
   In each round of the ``solver``, ``neighbourhood`` asks the evaluator where
   each kind of guest could go, ``formulation`` and ``milp`` have HiGHS choose
   how many go where, and ``ordering`` makes those moves in the draft. A move
   that the draft refuses is ruled out, and HiGHS is asked again.
4. ``plans.finish`` numbers the ``steps``, and lists the ``refusals`` of the
   guests that stay.
"""
