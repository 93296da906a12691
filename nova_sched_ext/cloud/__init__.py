"""A whole cloud as plain data, and the ways to read and write one."""
