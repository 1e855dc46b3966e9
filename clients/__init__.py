"""ClientApps to run or copy. The run config's `client`, or a node config's, names one."""
