"""Each filter's work on one request: gather the facts, then ask the policy."""
