"""What every layer needs: the options, the machine's cores and memory, and random generators."""
