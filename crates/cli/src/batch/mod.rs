//! Runs one pipeline for each item of a source.
