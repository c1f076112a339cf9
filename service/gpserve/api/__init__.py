"""HTTP: one router a resource, and the layers that every request passes through."""
