//! Runs a project's install once, and gives each workspace a private copy of the result.
