"""Play an experiment's runs on threads, devices or a cluster."""
