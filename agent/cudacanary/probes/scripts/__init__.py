"""Scripts that run by path in a child process. The agent never imports them, nor do they import cudacanary."""
