"""Compiles the marked functions of duelsvm into plain shared libraries, when it is built."""
