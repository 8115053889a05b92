"""The border with compiled code: its marks and operations, the library, and threads."""
