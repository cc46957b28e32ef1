//! Fetches library documentation for prompts.
