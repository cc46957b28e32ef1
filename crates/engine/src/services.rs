//! Starts and stops a project's services, outside the sandbox.
