"""One module or subpackage per labeling tool, and the annotation histories that they share."""
