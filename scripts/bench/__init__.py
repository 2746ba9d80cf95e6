"""The benchmark's workloads, peers and sections."""
