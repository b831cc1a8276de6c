"""Where a coordinator keeps its workspaces."""
