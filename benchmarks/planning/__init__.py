"""What the evaluator, ``capacity`` and ``plan`` cost."""
