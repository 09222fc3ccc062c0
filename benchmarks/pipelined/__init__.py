"""The pipelined kernel, forced on the present GPU."""
