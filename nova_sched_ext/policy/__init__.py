"""The rules, as pure functions shared by the scheduler and the tools."""
