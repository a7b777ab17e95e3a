"""`python -m jaxe bench`: checks a device's values, times it, and reports both."""
