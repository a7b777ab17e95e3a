"""JAX on Intel oneAPI devices. JAX finds the backend by itself: nothing here is needed to use it."""
