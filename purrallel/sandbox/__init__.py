"""Running commands in isolation: bubblewrap and containers, workspaces and toolchains."""
