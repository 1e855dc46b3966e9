"""ServerApps to run or copy. The run config's `server` names one."""
