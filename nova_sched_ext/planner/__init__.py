"""Answers what-if questions about a cloud, with no database and no Placement.

``state`` holds the cloud in memory, and can move a guest and undo that.
``evaluator`` runs the cloud's own filters and weighers on that state, with
``candidates`` standing in for Placement and ``to_nova`` building nova's
objects. No other part of this package decides whether a guest fits.

To follow a plan, start at its module in ``goals``. Each one makes a greedy
plan, describes its goal to the solver, and returns what ``moves`` makes of
the two. ``moves`` imports no goal, and its docstring lists its
steps. ``room`` counts how many more guests fit, and ``sizing`` how many
more hosts are needed.
"""
