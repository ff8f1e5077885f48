"""The pipeline from an environment to its report: inventory, checks, probes and remedies."""
