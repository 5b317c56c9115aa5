"""Readers and writers for COCO, IOHprofiler, ASlib and plain tables."""
