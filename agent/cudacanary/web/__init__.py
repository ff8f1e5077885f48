"""The live page: a small server on loopback, its screens, and the jobs that its buttons start."""
