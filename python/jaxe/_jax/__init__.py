"""Every use of JAX's private API, so that following a new JAX means changing this folder alone."""

PLATFORM = "oneapi"
