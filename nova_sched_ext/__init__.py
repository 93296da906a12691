"""A nova scheduler plugin for CPU accounting, SMT, vGPUs and spreading."""
