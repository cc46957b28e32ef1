//! The Markdown wave language: `wave.config.json`, and the files `wave-N.md`.
