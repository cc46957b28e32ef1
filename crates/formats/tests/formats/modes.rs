//! Modes and the project profile.
