//! Finds and reads skills, for both languages.
