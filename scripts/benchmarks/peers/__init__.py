"""The services that memsvc is measured against, each in an environment of its own."""
