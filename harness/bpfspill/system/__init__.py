"""What any command needs from the machine: errors, files, processes, the cache and workers."""
