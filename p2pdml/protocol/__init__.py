"""When to sync and how. Waits only on a `Transport` and a `Clock`."""
