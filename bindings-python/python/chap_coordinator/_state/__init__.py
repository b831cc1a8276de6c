"""The records and views through which the reference coordinator's API reads a workspace."""
