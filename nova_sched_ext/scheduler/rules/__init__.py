"""Each filter's work on one request: ask the facts, then the policy."""
